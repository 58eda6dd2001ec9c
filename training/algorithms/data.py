"""A snapshot as the objectives read it, and the order in which they do."""

import json
import pickle
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeVar

from rankloop.errors import Refused
from rankloop.ml.device import Compute
from rankloop.ml.loading import Source
from rankloop.ml.options import LoopOptions
from rankloop.ml.passes import Passes
from rankloop.ml.process import Channel

T = TypeVar("T")
Record = dict[str, Any]  # one line of the native format

SHOWN = 4  # prompts whose outputs a validation shows, where it has no others
# A run that is too short to use all prompts draws those that it needs, and at least this many.
LEAST_TRAINED, LEAST_MEASURED = 1000, 100


class Examples(Sequence[T]):
    """Kept pickled, since a token in a list takes ten times the memory."""

    def __init__(self, pickled: list[bytes], too_long: int, not_drawn: int) -> None:
        self.pickled, self.too_long, self.not_drawn = pickled, too_long, not_drawn

    def __len__(self) -> int:
        return len(self.pickled)

    def __getitem__(self, index: Any) -> Any:
        found = self.pickled[index]
        return list(map(pickle.loads, found)) if isinstance(index, slice) else pickle.loads(found)


def left_out(*read: Examples[Any]) -> dict[str, int]:
    """For a run's counts."""
    not_drawn = sum(each.not_drawn for each in read)
    return {"too_long": sum(each.too_long for each in read)} | ({"not_drawn": not_drawn} if not_drawn else {})


def needed(options: LoopOptions, least: int) -> int | None:
    return max(least, options.max_steps * options.batch_size) if options.max_steps else None


@dataclass(frozen=True)
class Inputs:
    snapshot: Path
    model: Source
    compute: Compute
    passes: Passes
    channel: Channel
    seed: int
    reward_model: Source | None = None
    pretrain_text: Path | None = None
    guard: str = ""  # the place of a second reward model
    corpus: dict[str, Any] | None = None  # the folder of its index, and the name and places of its encoders

    @cached_property
    def _starts(self) -> dict[str, list[int]]:
        """Of each split's lines."""
        starts, place = defaultdict(list), 0
        with self.snapshot.open("rb") as lines:
            for line in lines:
                starts[json.loads(line)["split"]].append(place)
                place += len(line)
        return starts

    def _read(self, starts: Iterable[int]) -> Iterator[Record]:
        with self.snapshot.open("rb") as file:
            for start in starts:
                file.seek(start)
                yield json.loads(file.readline())

    def records(self, split: str) -> Iterator[Record]:
        return self._read(self._starts[split])

    def examples(
        self, split: str, wanted: Callable[[Record], object], encode: Callable[[Record], T | None], most: int | None
    ) -> Examples[T]:
        """In the snapshot's order; if more than `most` can be encoded, that many at random."""
        starts = self._starts[split]
        starts = [starts[i] for i in shuffled(len(starts), self.seed, split)] if most else starts
        found: dict[int, bytes] = {}
        too_long = read = 0
        for start, record in zip(starts, self._read(starts), strict=True):
            if wanted(record):
                if len(found) == most:
                    break
                if example := encode(record):
                    found[start] = pickle.dumps(example)
                too_long += not example
            if (read := read + 1) % 200 == 0:
                self.channel.progress("Reading the data", *((len(found), most) if most else (read, len(starts))))
                if self.passes.peers.size == 1:  # several processes stop together, in the loop
                    self.channel.check()
        return Examples([found[start] for start in sorted(found)], too_long, len(starts) - read)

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
