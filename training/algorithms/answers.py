"""What a policy in training answers to a fixed set of prompts: the sample outputs, and their reward."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from torch import Tensor

from rankloop.errors import Refused
from rankloop.ml.packing import Group
from rankloop.ml.sampling import Sample, Sampling, derive_seed, sample
from rankloop.ml.scoring import measure, rewards
from training.algorithms.data import Inputs, shuffled

SHOWN = 4


@dataclass(frozen=True)
class Prompt:
    ids: list[int]
    text: str  # the last turn, for display


def queued_prompts(inputs: Inputs, split: str, max_length: int, max_new_tokens: int) -> tuple[list[Prompt], int]:
    """The split's prompts that are not held back, and how many more left no room for a response."""
    room = min(source.max_length(max_length) for source in (inputs.model, inputs.reward_model) if source)
    room -= max_new_tokens + 1  # an unfinished response gains a stop token to be scored at
    if room < 1:
        raise Refused("max_new_tokens leaves no room for a prompt; lower it or raise max_length.")
    messages = [record["prompt"] for record in inputs.records(split) if not record.get("held_back")]
    prompts = [Prompt(ids, each[-1]["content"]) for each in messages if (ids := inputs.model.encoder.fit(each, room))]
    return prompts, len(messages) - len(prompts)


def choose(prompts: Sequence[Prompt], count: int, seed: int) -> list[Prompt]:
    return [prompts[i] for i in islice(shuffled(len(prompts), seed, "validation"), count)]


def answer(policy: Any, prompts: Sequence[Prompt], sampling: Sampling, *seed: object) -> list[Sample]:
    seeds = [[derive_seed(*seed, i)] for i in range(len(prompts))]
    return [each for (each,) in sample(policy, [prompt.ids for prompt in prompts], seeds, sampling)]


class Judge:
    """A frozen reward model, reading the ids that were sampled."""

    def __init__(self, inputs: Inputs, tokens: int) -> None:
        assert inputs.reward_model
        self.model = inputs.compute.place(inputs.reward_model.reward_model_for(inputs.model)).requires_grad_(False)
        self.stop, self.tokens = inputs.reward_model.encoder.stop, tokens

    def __call__(self, samples: Sequence[Sample]) -> Tensor:
        groups = [Group(s.prompt, [[*(s.ids[:-1] if s.stopped else s.ids), self.stop]]) for s in samples]
        return measure(rewards, self.model, groups, self.tokens)


def shown(
    prompts: Sequence[Prompt], samples: Sequence[Sample], decode: Any, scores: Tensor | None
) -> list[dict[str, Any]]:
    return [
        {"prompt": prompts[i].text, "response": decode(each.ids), "score": None if scores is None else scores[i].item()}
        for i, each in enumerate(samples[:SHOWN])
    ]
