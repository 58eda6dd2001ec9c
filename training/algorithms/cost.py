"""What a run will take, in memory and in time. No torch here: the launch form asks too."""

import math
from dataclasses import dataclass
from typing import Any

from rankloop.errors import Refused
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
        """Bytes, with passes of this many tokens."""
        options, shape, size = self.options, self.model, 2 if precision == "bf16" else 4
        trained = [shape, self.reward_model or shape] if isinstance(options, PPOOptions | DPROptions) else [shape]
        frozen = [shape] * isinstance(options, AnchoredOptions) + (
            [self.reward_model] * (1 + self.guarded) if self.reward_model else []
        )
        if options.lora_rank:  # a model and its frozen twin share their weights
            held = size * sum(each.weights for each in {*trained, *frozen})
            learned = sum(options.lora_rank * each.layers * (10 * each.width + each.inner) for each in trained)
        else:
            held, learned = size * sum(each.weights for each in frozen), sum(each.weights for each in trained)
        # Masters, gradients, AdamW's moments and a bf16 copy; for the first model, a second gradient and an average.
        state = learned * (16 + size % 4) + 4 * learned / len(trained) * (self.pretraining + bool(options.ema))
        layer = 8 * shape.width + size * (2 * shape.width + 2 * shape.query_width + 2 * shape.key_width + shape.inner)
        kept = 4 * shape.width * shape.layers + 2 * layer if recompute else shape.layers * layer
        return PROGRAM_BYTES + held + state + tokens * (kept + self._writes * size * shape.words)

    def check(self, precision: str, available: int) -> None:
        """Refuse what does not fit even in the smallest passes."""
        least = self.memory(precision, 0, recompute=True)
        if least > available:
            remedy = (
                "choose a smaller model" if self.options.lora_rank else "set lora_rank to 16, or choose a smaller model"
            )
            raise Refused(
                f"This takes at least {least / GB:.1f} GB, and the device has {available / GB:.1f}; {remedy}."
            )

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
        """Of training, without loading and validation."""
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
        return flops / (machine.peak * PEAK_SHARE[machine.precision])
