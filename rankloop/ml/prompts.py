"""A record's prompt, with its evidence, as a model is given it."""

from collections.abc import Sequence
from typing import Any

from rankloop.evidence import Messages, grounded
from rankloop.ml.loading import Source
from rankloop.ml.packing import Group

Asked = dict[str, Any]  # `prompt`, and perhaps `evidence`, as in the native format


def asked(source: Source, record: Asked, max_length: int) -> tuple[Messages, int]:
    """A prompt with its evidence, and how many tokens it may have with a response.

    Evidence comes on top of max_length, as far as the model has positions for it: it is never cut, since the labelers
    judged with all of it.
    """
    if not record.get("evidence"):
        return record["prompt"], source.max_length(max_length)
    messages, count = grounded(record["prompt"], record["evidence"]), source.encoder.text
    added = len(count(messages[-1]["content"])) - len(count(record["prompt"][-1]["content"]))
    return messages, source.max_length(max_length + added)


def group_of(source: Source, record: Asked, texts: Sequence[str], max_length: int, **more: bool) -> Group | None:
    messages, limit = asked(source, record, max_length)
    return source.encoder.group(messages, texts, limit, **more)
