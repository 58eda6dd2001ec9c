"""Typed settings. One dataclass feeds a method's form, its API field, `--set` and its docs table."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Self, TypeVar

from rankloop.errors import Refused

T = TypeVar("T")
RESUME = "resume.safetensors"  # what a run saves every `checkpoint_seconds`
BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def option(default: T, doc: str, *, low: float = 0, high: float = 1e9, choices: tuple[str, ...] = ()) -> T:
    return dataclasses.field(default=default, metadata={"doc": doc, "low": low, "high": high, "choices": choices})


def _convert(field: dataclasses.Field[Any], given: object) -> object:
    text, rules = str(given).strip().lower(), field.metadata
    if field.type is bool:
        if text in BOOLEANS:
            return BOOLEANS[text]
        wanted = "true or false"
    elif field.type is str:
        if not rules["choices"]:
            return ", ".join(map(str, given)) if isinstance(given, list) else str(given).strip()
        if text in rules["choices"]:
            return text
        wanted = "one of " + ", ".join(rules["choices"])
    else:
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if rules["low"] <= number <= rules["high"] and (field.type is float or number.is_integer()):
            return number if field.type is float else int(number)
        wanted = f"a {'whole ' if field.type is int else ''}number from {rules['low']:,.10g} to {rules['high']:,.10g}"
    raise Refused(f"{field.name} must be {wanted}, not {given!r}.")


@dataclasses.dataclass(frozen=True)
class Options:
    @classmethod
    def parse(cls, given: Mapping[str, object]) -> Self:
        """Check values as a person types them or as JSON holds them."""
        fields = {field.name: field for field in dataclasses.fields(cls)}
        if unknown := sorted(given.keys() - fields.keys()):
            raise Refused(f"There is no setting {unknown[0]!r}; choose from {', '.join(sorted(fields))}.")
        return cls(**{name: _convert(fields[name], value) for name, value in given.items()})

    @classmethod
    def described(cls) -> list[dataclasses.Field[Any]]:
        return sorted(dataclasses.fields(cls), key=lambda field: field.name)

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


@dataclasses.dataclass(frozen=True)
class ModelOptions(Options):
    seed: int = option(0, "Decides every random choice.", high=2**32)
    max_length: int = option(1024, "Tokens in a prompt and one response. The oldest turns are dropped to fit.", low=8)
    precision: str = option(
        "auto", "Arithmetic: auto is bf16 where the device has it, else fp32.", choices=("auto", "fp32", "bf16")
    )
    device: str = option("auto", "auto takes CUDA, else MPS, else the CPU.", choices=("auto", "cpu", "cuda", "mps"))


@dataclasses.dataclass(frozen=True)
class SpreadOptions(Options):
    """Where a run's work is done. They change its speed and memory, and not its result."""

    processes: int = option(1, "On each host: one for each GPU, or several that share the CPU.", low=1, high=64)
    hosts: int = option(1, "Workers that train together.", low=1, high=256)
    strategy: str = option(
        "ddp", "ddp gives each process a whole model; fsdp, slower, gives each a slice.", choices=("ddp", "fsdp")
    )

    @property
    def all_processes(self) -> int:
        return self.processes * self.hosts

    def check_device(self, device: str, gpus: int | None = None) -> None:
        if device == "mps" and self.all_processes > 1:
            raise Refused("Several processes cannot train on MPS; set processes and hosts to 1, or device to cpu.")
        if device == "cuda" and gpus is not None and self.processes > gpus:
            raise Refused(f"Each process needs a GPU of its own, and the host has {gpus}; lower processes.")


@dataclasses.dataclass(frozen=True)
class LoopOptions(ModelOptions, SpreadOptions):
    batch_size: int = option(8, "Prompts per optimiser step, over all processes.", low=1)
    learning_rate: float = option(5e-5, "AdamW's peak learning rate.", high=1)
    max_steps: int = option(0, "Stop after this many optimiser steps; 0 sets no limit.")
    lora_rank: int = option(0, "Train LoRA adapters of this rank and merge them in; 0 trains all weights.", high=1024)
    warmup: float = option(0.1, "Share of the steps over which the learning rate rises.", high=1)
    final_rate: float = option(0.1, "The learning rate falls on a cosine to this share of its peak.", high=1)
    weight_decay: float = option(0.0, "AdamW's weight decay.", high=1)
    max_grad_norm: float = option(1.0, "Each model's gradient is clipped to this norm.", low=1e-6)
    micro_batch_tokens: int = option(0, "Tokens per forward pass; 0 suits the device. Changes memory, not results.")
    gradient_checkpointing: bool = option(
        False, "Compute each layer twice to keep less in memory. It turns itself on when memory is short."
    )
    ema: float = option(0.0, "End with a moving average of the weights that has this decay; 0 is off.", high=0.99999)
    validations: int = option(2, "Evenly spaced validations after the one at the start; 0 skips them all.", high=1000)
    checkpoint_seconds: float = option(600.0, "Time between the saves that an interrupted run resumes from.")

    def __post_init__(self) -> None:
        self.check_device(self.device)
        if self.strategy == "fsdp" and self.all_processes == 1:
            raise Refused("fsdp divides a model among several processes; raise processes or hosts.")
