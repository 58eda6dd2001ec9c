"""A model as a labeler. It sees each pair twice, in both orders, and a verdict that changes with the order is a tie."""

import json
import re
from collections.abc import Sequence
from itertools import combinations, permutations
from pathlib import Path
from typing import Any

from rankloop.chunks import chunks
from rankloop.evidence import grounded
from rankloop.ml.process import Channel
from retrieval.generators.base import Order, Request
from retrieval.generators.candidates import load
from retrieval.generators.options import AnswerOptions

TASKS_AT_ONCE = 8
QUESTION = "Which response is better, A or B? Answer with one word: A, B or tie."
# A lone capital, so that "A good answer" is no vote; or the word tie.
VERDICT = re.compile(r"(?<![\w'])(?:(?<=[Rr]esponse )([AB])\b|([AB])(?=\W*$|[^\w ]| is\b)|((?i:tie))\b)")


def verdict(text: str) -> str | None:
    return next(filter(None, found.groups())).upper() if (found := VERDICT.search(text.strip())) else None


def question(row: dict[str, Any], first: str, second: str, guidelines: str) -> str:
    turns = (f"{each['role'].title()}: {each['content']}" for each in grounded(row["prompt"], row["evidence"]))
    parts = [guidelines and f"Guidelines:\n{guidelines}", *turns, f"Response A:\n{first}", f"Response B:\n{second}"]
    return "\n\n".join([*filter(None, parts), QUESTION])


def ranked(k: int, verdicts: Sequence[str | None]) -> tuple[list[int], int]:
    """From a verdict for each ordered pair: ranks by wins less losses, and how many pairs got one verdict twice."""
    lean = {
        pair: {"A": 1, "B": -1}.get(own or "", 0) for pair, own in zip(permutations(range(k), 2), verdicts, strict=True)
    }
    steady, net = [(i, j) for i, j in combinations(range(k), 2) if lean[i, j] == -lean[j, i]], [0] * k
    for i, j in steady:
        net[i], net[j] = net[i] + lean[i, j], net[j] + lean[j, i]
    return [1 + sum(other > own for other in net) for own in net], len(steady)


def judge(spec: dict[str, Any], channel: Channel) -> None:
    """A task of which any verdict cannot be read gets no ranking."""
    generator = load(spec["model"] | {"mode": "plain"}, AnswerOptions.parse(spec["options"]), channel)
    with Path(spec["rows"]).open("rb") as lines:
        for rows in chunks(map(json.loads, lines), TASKS_AT_ONCE):
            texts = [question(row, *pair, spec["guidelines"]) for row in rows for pair in permutations(row["texts"], 2)]
            found = iter(generator.answer([Order(Request.of(text), [0]) for text in texts]))
            for row in rows:
                drafts = [next(found) for _ in permutations(row["texts"], 2)]
                verdicts = [verdict(own[0]["text"]) if own else None for own in drafts]
                ranks, steady = ranked(len(row["texts"]), verdicts)
                problem = "too_long" if None in drafts else "unreadable" if None in verdicts else ""
                channel.send("task", id=row["id"], ranks=ranks, steady=steady, pairs=len(drafts) // 2, problem=problem)
