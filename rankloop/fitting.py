from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

T = TypeVar("T")


def first_fit(choices: Sequence[int], fit: Callable[[int], T | None]) -> tuple[int, T] | None:
    """The first choice of which `fit` makes something, and that. Each choice must need less room than the one before.

    A try may tokenise a long text, so the first choice, which usually fits, comes first, and then a bisection.
    """
    tried = cache(fit)
    place = 0 if not choices or tried(choices[0]) else bisect_left(choices, True, 1, key=lambda x: bool(tried(x)))
    return (choices[place], made) if place < len(choices) and (made := tried(choices[place])) else None
