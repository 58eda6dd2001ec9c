"""What a run will take, in memory and in time. No torch here: the launch form asks too."""

import math
from dataclasses import dataclass, replace
from typing import Any

from rankloop.errors import Refused
from rankloop.ml.options import SpreadOptions
from rankloop.ml.shape import Shape
from training.algorithms.config import AnchoredOptions, DPROptions, OnlineOptions, PPOOptions, RAGOptions, RewardOptions

GB = 2**30
PROGRAM_BYTES = 0.7 * GB
# The share of a device's matrix peak that training reaches. The faster the products, the more the rest counts.
PEAK_SHARE = {"fp32": 0.7, "bf16": 0.22}


@dataclass(frozen=True)
class Machine:
    device: str
    precision: str
    memory: int
    pass_tokens: int
    peak: float  # floating-point operations a second
    gpus: int | None = None

    def for_each(self, options: SpreadOptions) -> "Machine":
        """What one process of a run has: a GPU of its own, or a share of the CPU."""
        sharing = options.processes if self.device == "cpu" else 1
        return replace(self, memory=self.memory // sharing, peak=self.peak / sharing)


@dataclass(frozen=True)
class Amount:
    """The training data, with the tokens of an average prompt and of all its responses."""

    prompts: int
    prompt_tokens: float
    response_tokens: float


@dataclass(frozen=True)
class Cost:
    options: Any  # of any method
    model: Shape
    reward_model: Shape | None
    pretraining: bool
    guarded: bool = False  # by a second reward model, taken to be as large as the first

    @property
    def _writes(self) -> bool:
        return type(self.options) not in (RewardOptions, DPROptions, RAGOptions)  # or so little that it does not count

    def memory(self, precision: str, tokens: float, recompute: bool) -> float:
        """Bytes for each process, with passes of this many tokens."""
        options, shape, size = self.options, self.model, 2 if precision == "bf16" else 4
        trained = [shape, self.reward_model or shape] if isinstance(options, PPOOptions | DPROptions) else [shape]
        frozen = [shape] * isinstance(options, AnchoredOptions) + (
            [self.reward_model] * (1 + self.guarded) if self.reward_model else []
        )
        sharded = options.strategy == "fsdp"
        if options.lora_rank:  # a model and its frozen twin share their weights, if those are whole
            held = size * sum(each.weights for each in (trained + frozen if sharded else {*trained, *frozen}))
            learned = sum(options.lora_rank * each.layers * (10 * each.width + each.inner) for each in trained)
        else:
            held, learned = size * sum(each.weights for each in frozen), sum(each.weights for each in trained)
        # Masters, gradients and AdamW's moments; for the first model, a second gradient and an average.
        state = held + learned * 16 + 4 * learned / len(trained) * (self.pretraining + bool(options.ema))
        state = state / options.all_processes + self._gathered(size) if sharded else state + learned * (size % 4)
        layer = 8 * shape.width + size * (2 * shape.width + 2 * shape.query_width + 2 * shape.key_width + shape.inner)
        kept = 4 * shape.width * shape.layers + 2 * layer if recompute else shape.layers * layer
        return PROGRAM_BYTES + state + tokens * (kept + self._writes * size * shape.words)

    def _gathered(self, size: int) -> float:
        """Under FSDP: the embeddings and two layers with their gradients, or else a whole policy while it samples."""
        shape = self.model
        in_use = shape.weights - shape.body + 2 * shape.body / shape.layers
        return max(in_use * (2 * size + 8), self._writes * size * shape.weights)

    def check(self, precision: str, available: int) -> None:
        """Refuse what does not fit even in the smallest passes."""
        least = self.memory(precision, 0, recompute=True)
        if least > available:
            remedy = (
                "choose a smaller model" if self.options.lora_rank else "set lora_rank to 16, or choose a smaller model"
            )
            takes, has = "This takes", "the device has"
            if self.options.all_processes > 1:
                takes, has = "Each process takes", "has"
                remedy = "set strategy to fsdp, " * (self.options.strategy == "ddp") + remedy
            raise Refused(f"{takes} at least {least / GB:.1f} GB, and {has} {available / GB:.1f}; {remedy}.")

    def pass_tokens(self, group: float, most: int) -> float:
        """In a process's largest pass, if groups have this size."""
        return max(group, min(most, group * math.ceil(self.options.batch_size / self.options.all_processes)))

    def steps(self, amount: Amount) -> tuple[int, float]:
        """How many there are, and the prompts that they go through, counting repeats."""
        options = self.options
        if isinstance(options, OnlineOptions):
            prompts, passes = math.ceil(options.episodes / options.responses), options.ppo_epochs
        else:
            prompts, passes = amount.prompts, options.epochs
        whole = passes * math.ceil(prompts / options.batch_size)
        steps = min(whole, options.max_steps or whole)
        return steps, prompts * passes * steps / max(whole, 1)

    def seconds(self, amount: Amount, machine: Machine) -> float:
        """Of training, without loading, validation and the exchanges between processes."""
        options, (steps, prompts) = self.options, self.steps(amount)
        tokens, said = amount.prompt_tokens + amount.response_tokens, amount.response_tokens
        learn = (2 if options.lora_rank else 3) + options.gradient_checkpointing  # as a multiple of a forward pass
        forward = self.model.flops(tokens, said * self._writes)
        each = forward * learn
        if isinstance(options, OnlineOptions):
            judge = (self.reward_model or self.model).flops(tokens)
            # Sampling reaches about half the speed of the other passes.
            each += (self.model.flops(said, said) + 2 * forward + judge) / options.ppo_epochs
            each += judge * (learn + 0.5) if isinstance(options, PPOOptions) else 0
        elif isinstance(options, AnchoredOptions):
            each += forward
        text = options.batch_size * options.ptx_length if self.pretraining else 0
        flops = prompts * each + steps * learn * self.model.flops(text, text)
        return flops / (min(options.all_processes, options.batch_size) * machine.peak * PEAK_SHARE[machine.precision])
