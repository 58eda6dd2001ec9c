"""The prompts that a policy in training answers."""

from dataclasses import dataclass

from rankloop.errors import Refused
from rankloop.ml.prompts import Asked, asked
from training.algorithms.config import PolicyOptions
from training.algorithms.data import LEAST_TRAINED, Examples, Inputs, Record


@dataclass(frozen=True)
class Prompt:
    ids: list[int]
    judged_ids: list[int]  # as the reward model reads it
    asked: Asked  # with its `prompt_id`

    @property
    def text(self) -> str:
        return self.asked["prompt"][-1]["content"]


def queued_prompts(inputs: Inputs, split: str, options: PolicyOptions, needed: int) -> Examples[Prompt]:
    """Prompts that are not held back, and leave room for a response."""
    kept = options.max_new_tokens + 1  # an unfinished response gains a stop token to be scored at
    readers = [source for source in (inputs.model, inputs.reward_model) if source]
    if min(source.max_length(options.max_length) for source in readers) <= kept:
        raise Refused("max_new_tokens leaves no room for a prompt; lower it or raise max_length.")

    def encode(record: Record) -> Prompt | None:
        (messages, *_), limits = zip(*(asked(source, record, options.max_length) for source in readers), strict=True)
        ids = judged = inputs.model.encoder.fit(messages, min(limits) - kept)
        if inputs.reward_model and not inputs.same_tokens:
            judged = inputs.reward_model.encoder.fit(messages, min(limits) - kept)
        own: Asked = {name: record[name] for name in ("prompt", "evidence", "prompt_id") if name in record}
        return Prompt(ids, judged, own) if ids and judged else None

    return inputs.examples(split, lambda record: not record.get("held_back"), encode, max(needed, LEAST_TRAINED))
