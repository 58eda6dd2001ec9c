"""The prompts that a policy in training answers."""

from dataclasses import dataclass

from rankloop.errors import Refused
from rankloop.ml.encoding import Messages
from training.algorithms.config import PolicyOptions
from training.algorithms.data import Inputs


@dataclass(frozen=True)
class Prompt:
    ids: list[int]
    judged_ids: list[int]  # as the reward model reads it
    text: str  # the last turn, for display


def queued_prompts(inputs: Inputs, split: str, options: PolicyOptions) -> tuple[list[Prompt], int]:
    """The split's prompts that are not held back, and how many more left no room for a response."""
    room = min(source.max_length(options.max_length) for source in (inputs.model, inputs.reward_model) if source)
    room -= options.max_new_tokens + 1  # an unfinished response gains a stop token to be scored at
    if room < 1:
        raise Refused("max_new_tokens leaves no room for a prompt; lower it or raise max_length.")

    def encode(messages: Messages) -> Prompt | None:
        ids = judged = inputs.model.encoder.fit(messages, room)
        if inputs.reward_model and not inputs.same_tokens:
            judged = inputs.reward_model.encoder.fit(messages, room)
        return Prompt(ids, judged, messages[-1]["content"]) if ids and judged else None

    found = [encode(record["prompt"]) for record in inputs.records(split) if not record.get("held_back")]
    return list(filter(None, found)), found.count(None)
