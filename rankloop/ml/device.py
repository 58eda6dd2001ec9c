"""Where and in which precision a model runs."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import psutil
import torch
from torch import distributed

from rankloop.errors import Refused
from rankloop.ml.options import SpreadOptions
from rankloop.ml.parallel import fsdp
from rankloop.ml.parallel.peers import ALONE, Peers

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
HEADS = ("score", "classifier")


def _has_fast_bf16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device == "mps":
        return torch.backends.mps.is_macos_or_newer(14, 0)
    # Without instructions for it, bf16 is emulated and about ten times slower than fp32.
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


@cache
def _mesh(device: str) -> Any:
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    group = distributed.new_group(
        timeout=distributed.default_pg_timeout, backend="nccl" if device == "cuda" else "gloo"
    )
    return distributed.DeviceMesh.from_group(group, device)


@dataclass(frozen=True)
class Compute:
    device: torch.device
    dtype: torch.dtype
    peers: Peers = ALONE

    @classmethod
    def choose(cls, precision: str = "auto", device: str = "auto") -> "Compute":
        present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
        if device == "auto":
            device = next(name for name, there in present.items() if there)
        elif not present[device]:
            raise Refused(f"This machine has no {device} device; set device to auto.")
        bf16 = precision == "bf16" or (precision == "auto" and _has_fast_bf16(device))
        return cls(torch.device(device), torch.bfloat16 if bf16 else torch.float32)

    def among(self, options: SpreadOptions) -> "Compute":
        """As one of the processes that rankloop.ml.parallel.launcher started, in a precision that all of them have."""
        if options.all_processes == 1:
            return self
        options.check_device(self.device.type, torch.cuda.device_count())
        peers = Peers(distributed.get_rank(), distributed.get_world_size(), options.strategy == "fsdp")
        if len(set(peers.gather(self.device.type))) > 1:
            raise Refused("Some hosts have a GPU and some have none; set device to cpu, or use hosts of one kind.")
        peers.mesh = _mesh(self.device.type)
        return Compute(self.device, torch.float32 if "fp32" in peers.gather(self.precision) else self.dtype, peers)

    @property
    def precision(self) -> str:
        return "bf16" if self.dtype == torch.bfloat16 else "fp32"

    def __str__(self) -> str:
        several = f", {self.peers.size} processes under {'FSDP' if self.peers.sharded else 'DDP'}"
        return f"{self.device} in {self.precision}" + several * (self.peers.size > 1)

    def place(self, model: Any) -> Any:
        """Move a model here. Rotary frequencies and a scalar head stay in fp32: bf16 keeps only three digits."""
        for name, parameter in model.named_parameters():
            # A slice that is trained is its own master, and is rounded each time that it is gathered.
            if name.partition(".")[0] not in HEADS and not (self.peers.sharded and parameter.requires_grad):
                parameter.data = parameter.data.to(self.dtype)
        if not self.peers.sharded:
            return model.to(self.device)
        fsdp.shard(model, self.peers.mesh, self.dtype, [getattr(model, x) for x in HEADS if hasattr(model, x)])
        return model


def memory(device: torch.device) -> int:
    """All the bytes that the device has."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    if device.type == "mps":
        return torch.mps.recommended_max_memory()
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else "max"
    return min(psutil.virtual_memory().total, int(limit) if limit.isdigit() else 2**62)


def micro_batch_tokens(device: torch.device) -> int:
    """Tokens in one forward pass: enough to fill the device's matrix units, few enough for its memory."""
    return 1024 if device.type == "cpu" else max(1024, memory(device) // 2**30 * 100)
