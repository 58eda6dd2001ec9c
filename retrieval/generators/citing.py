"""Putting passages into a chat model's prompt."""

from collections.abc import Callable
from typing import TypeVar

from rankloop.evidence import Messages, Passage, grounded
from rankloop.fitting import first_fit
from retrieval.generators.base import Order

T = TypeVar("T")
LEAST_CHARACTERS = 40  # a passage that would be cut shorter is not shown


def with_sources(order: Order, fit: Callable[[Messages], T | None]) -> tuple[T | None, list[int]]:
    """What `fit` makes of the prompt with as many sources as it has room for, and their numbers.

    The question always stays whole. A source is cut short only if not even the best one fits.
    """
    request, sources = order.request, order.sources

    def fitted(passages: list[Passage], characters: int | None = None) -> T | None:
        shown = {n: x | {"text": x["text"][:characters]} for n, x in request.numbered(passages).items()}
        return fit(grounded(request.messages, shown))

    if found := first_fit(range(len(sources), 0, -1), lambda count: fitted(sources[:count])):
        return found[1], sorted(request.numbered(sources[: found[0]], show=True))
    lengths = range(LEAST_CHARACTERS, len(sources[0]["text"]) if sources else 0)
    if found := first_fit(lengths[::-1], lambda length: fitted(sources[:1], length)):
        return found[1], list(request.numbered(sources[:1], show=True))
    return fit(request.messages), []
