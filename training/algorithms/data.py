"""A snapshot as the objectives read it, and the order in which they do."""

import json
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeVar

from rankloop.errors import Refused
from rankloop.ml.device import Compute
from rankloop.ml.loading import Source
from rankloop.ml.passes import Passes

T = TypeVar("T")
Record = dict[str, Any]  # one line of the native format

SHOWN = 4  # prompts whose outputs a validation shows, where it has no others


@dataclass(frozen=True)
class Inputs:
    snapshot: Path
    model: Source
    compute: Compute
    passes: Passes
    reward_model: Source | None = None
    pretrain_text: Path | None = None
    guard: str = ""  # the place of a second reward model
    corpus: dict[str, Any] | None = None  # the folder of its index, and the name and places of its encoders

    def records(self, split: str) -> Iterator[Record]:
        with self.snapshot.open("rb") as lines:
            yield from (record for record in map(json.loads, lines) if record["split"] == split)

    @cached_property
    def same_tokens(self) -> bool:
        return self.reward_model is not None and self.reward_model.reads_like(self.model)

    def frozen(self, model: Any) -> Any:
        return self.compute.place(model.requires_grad_(False))


def require(count: int, too_long: int, what: str) -> None:
    if not count:
        remedy = f"all {too_long} are too long or do not suit the chat template; raise max_length"
        raise Refused(f"There are no {what} to train on: {remedy if too_long else 'the training split has none'}.")


@lru_cache(maxsize=4)
def shuffled(size: int, seed: int, epoch: object) -> list[int]:
    return random.Random(repr((seed, epoch))).sample(range(size), size)


def steps_per_epoch(size: int, batch_size: int) -> int:
    return -(-size // batch_size)


def epoch_batch(items: Sequence[T], step: int, batch_size: int, seed: int) -> list[T]:
    """Each epoch visits every item once, in a new order; its last batch may be short."""
    epoch, index = divmod(step, steps_per_epoch(len(items), batch_size))
    return [items[i] for i in shuffled(len(items), seed, epoch)[index * batch_size : (index + 1) * batch_size]]


def cycled(size: int, start: int, count: int, seed: int) -> list[int]:
    """Indices from an endless stream of shuffled passes."""
    return [shuffled(size, seed, i // size)[i % size] for i in range(start, start + count)]
