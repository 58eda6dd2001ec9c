"""A project's prompts as records, a few hundred in memory at a time."""

from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Any

import orjson

from labeling.formats import native
from labeling.formats.fields import Fields
from labeling.formats.records import Demonstration, Ranking, Record, Response
from labeling.models import Candidate, Project, Snapshot, Split, Status, Task
from labeling.models import Demonstration as StoredDemonstration
from labeling.models import Ranking as StoredRanking
from labeling.screening import duplicates_of_training
from rankloop import sql, storage

CHUNK = 250
PROMPT = ("uid", "messages", "user_id", "source", "split", "held_back", "released", "report", "extra", "evidence")
LABEL = ("uid", "status", "seconds", "guidelines_version", "created_at", "extra", "labeler__name", "labeler__excluded")


def status(stored: str, excluded: bool, task: str, prompt: str) -> str:
    """The one rule for what is fit to train on: labels whose status comes out as current."""
    if stored not in (Status.CURRENT, Status.JUDGE):
        return stored
    if excluded or task:
        return Status.EXCLUDED.value if excluded else task
    return prompt if stored == Status.CURRENT else stored


def _label(row: dict[str, Any], task: str, prompt: str) -> dict[str, Any]:
    row["labeler"] = row.pop("labeler__name")
    row["status"] = status(row["status"], row.pop("labeler__excluded"), task, prompt)
    return row


def _spread(values: list[Any], places: list[int], size: int) -> list[Any]:
    """From a task's candidates to all of the prompt's, with None for the others."""
    spread = [None] * size
    for place, value in zip(places, values, strict=True):
        spread[place] = value
    return spread


def _fill(records: dict[int, Record], statuses: dict[int, str]) -> None:
    # Each query reads what the one before it refers to, so rows that are added meanwhile leave nothing dangling.
    columns = (*LABEL, "task", "ranks", "ratings", "shown", "all_bad", "comment")
    rankings: list[Any] = list(StoredRanking.objects.filter(task__prompt__in=records).order_by("id").values(*columns))
    tasks = list(
        Task.objects.filter(prompt__in=records, kind=Task.Kind.RANK)
        .order_by("id")
        .values_list("id", "prompt", "candidate_ids", "gold", "done", "wanted", "study")
    )
    place = {}
    candidates = Candidate.objects.filter(prompt__in=records).order_by("id")
    for pk, prompt, *fields in candidates.values_list("id", "prompt", *Response.__annotations__):
        place[pk] = len(records[prompt].responses)
        records[prompt].responses.append(Response(*fields))

    about = {}
    waiting = defaultdict(list)
    for pk, prompt, ids, gold, done, wanted, study in tasks:
        apart = Status.STUDY.value if study else Status.GOLD.value if gold is not None else ""
        about[pk] = prompt, [place[candidate] for candidate in ids], apart
        if done < wanted and not apart:
            waiting[prompt].append(about[pk][1])
    for prompt, sets in waiting.items():
        records[prompt].tasks = sets
    for row in rankings:
        prompt, places, apart = about[row.pop("task")]
        size = len(records[prompt].responses)
        row["ranks"] = _spread(row["ranks"], places, size)
        row["ratings"] = row["ratings"] and _spread(row["ratings"], places, size)
        row["shown"] = row["shown"] and [places[i] for i in row["shown"]]
        records[prompt].rankings.append(Ranking(**_label(row, apart, statuses[prompt])))
    written: Any = (
        StoredDemonstration.objects.filter(prompt__in=records).order_by("id").values(*LABEL, "prompt", "text")
    )
    for row in written:
        prompt = row.pop("prompt")
        records[prompt].demonstrations.append(Demonstration(**_label(row, "", statuses[prompt])))


def records(project: Project, split: str = "") -> Iterator[tuple[Record, str]]:
    """Every prompt with every label, in the order they came; beside each, the status of the prompt itself."""
    leaked = set() if split == Split.TRAIN else duplicates_of_training(project)
    prompts: Any = project.prompts.filter(split=split) if split else project.prompts.all()
    for rows in sql.in_batches(prompts.values_list("id", *PROMPT), CHUNK):
        found = {pk: Record(**dict(zip(PROMPT, row, strict=True))) for pk, *row in rows}
        statuses = {
            pk: (Status.REPORTED if r.report else Status.DUPLICATES_TRAINING if pk in leaked else Status.CURRENT).value
            for pk, r in found.items()
        }
        _fill(found, statuses)
        yield from ((record, statuses[pk]) for pk, record in found.items())


def open_frozen(snapshot: Snapshot) -> IO[bytes]:
    return storage.fetch(snapshot.path).open("rb", buffering=2**16)


def frozen_rows(snapshot: Snapshot, split: str = "") -> Iterator[dict[str, Any]]:
    mark = f'"split":"{split}'.encode()  # a line without it need not be parsed
    with open_frozen(snapshot) as lines:
        rows = (orjson.loads(line) for line in lines if mark in line)
        yield from (row for row in rows if split in ("", row["split"]))


def frozen(snapshot: Snapshot, split: str = "") -> Iterator[Record]:
    return (native.read(Fields(row)) for row in frozen_rows(snapshot, split))


def keep_fit(record: Record, judges: bool = False) -> list[str]:
    """Take out the labels that are not fit to train on, and return their statuses."""
    fit = (Status.CURRENT, Status.JUDGE) if judges else (Status.CURRENT,)
    unfit = [label.status for label in (*record.rankings, *record.demonstrations) if label.status not in fit]
    if unfit:
        record.rankings = [each for each in record.rankings if each.status in fit]
        record.demonstrations = [each for each in record.demonstrations if each.status in fit]
    return unfit
