"""Records to the rows of an export."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from labeling.formats import native
from labeling.formats.records import Record
from rankloop.ranks import pairs

Rows = Iterator[dict[str, Any]]


def comparisons(record: Record) -> Rows:
    about = {"prompt_id": f"rl_{record.uid}", "user_id": record.user_id or None, "split": record.split}
    for ranking in record.rankings:
        k = len(ranking.ranks) - ranking.ranks.count(None)
        ratings = ranking.ratings or [None] * len(ranking.ranks)
        for better, worse, tie in pairs(ranking.ranks):
            chosen, rejected = record.responses[better], record.responses[worse]
            yield {
                **about,
                "labeler": ranking.labeler,
                "k": k,
                "prompt": record.messages,
                "chosen": chosen.text,
                "rejected": rejected.text,
                "tie": tie,
                "ranking_id": f"rl_{ranking.uid}",
                "chosen_model": chosen.model or None,
                "rejected_model": rejected.model or None,
                "chosen_ratings": ratings[better] or None,
                "rejected_ratings": ratings[worse] or None,
                "seconds": ranking.seconds,
                "all_bad": ranking.all_bad,
                "status": ranking.status,
            }


def _preferences(record: Record) -> Iterator[tuple[str, str]]:
    """Chosen and rejected texts. Other trainers know no ties."""
    for ranking in record.rankings:
        for better, worse, tie in pairs(ranking.ranks):
            if not tie:
                yield record.responses[better].text, record.responses[worse].text


def _reply(text: str) -> list[dict[str, str]]:
    return [{"role": "assistant", "content": text}]


def trl(record: Record) -> Rows:
    for chosen, rejected in _preferences(record):
        yield {"prompt": record.messages, "chosen": _reply(chosen), "rejected": _reply(rejected)}


@dataclass(frozen=True)
class Format:
    summary: str
    write: Callable[[Record], Rows]
    has_status: bool = False  # only then may it hold labels that are not fit to train on


FORMATS = {
    "native": Format("One prompt a line, with everything. Imports again without loss.", native.write, has_status=True),
    "pairs": Format("One comparison a line, ties included, with labeler and models.", comparisons, has_status=True),
    "trl": Format("Preference pairs for TRL's reward and DPO trainers.", trl),
}
