"""A finished reward model's scores of texts."""

import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from rankloop.chunks import chunks
from rankloop.errors import Refused
from rankloop.ml.device import Compute, micro_batch_tokens
from rankloop.ml.loading import Source
from rankloop.ml.passes import Passes
from rankloop.ml.process import Channel
from rankloop.ml.prompts import Asked, group_of
from rankloop.ml.scoring import rewards

LONGEST = 8192  # tokens that a reward model is given, if it has the positions


class Scorer:
    def __init__(self, location: str, compute: Compute, passes: Passes | None = None) -> None:
        self.source, self.passes = Source(location), passes or Passes(micro_batch_tokens(compute.device))
        if not self.source.is_reward:
            raise Refused(f"{location} is not a reward model; train one with `train rm`.")
        self.model = compute.place(self.source.scorer().requires_grad_(False))

    def __call__(self, items: Sequence[tuple[Asked, Sequence[str]]]) -> list[list[float] | None]:
        """For each prompt the scores of its texts; None if they do not fit in the model."""
        groups = [group_of(self.source, record, texts, LONGEST) if texts else None for record, texts in items]
        fitting = list(filter(None, groups))
        scores = iter(self.passes.measure(rewards, self.model, fitting).tolist() if fitting else [])
        return [[next(scores) for _ in group.responses] if group else None for group in groups]


scorer = lru_cache(2)(Scorer)


def score_file(spec: dict[str, Any], channel: Channel) -> list[list[float] | None]:
    """Of a file whose lines hold a prompt, its evidence and `texts`."""
    channel.progress("Loading the reward model")
    own, found = Scorer(spec["reward_model"], Compute.choose()), list[list[float] | None]()
    with Path(spec["rows"]).open("rb") as lines:
        for rows in chunks(map(json.loads, lines), 64):
            channel.check()
            channel.progress("Scoring", len(found), spec["count"])
            found += own([(row, row["texts"]) for row in rows])
    return found
