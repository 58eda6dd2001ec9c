"""Freezing what is fit to train on."""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator
from typing import IO, Any

import orjson
from django.db import transaction

from labeling.exporting.pseudonyms import AUTHORED, Pseudonyms
from labeling.exporting.records import keep_fit, open_frozen, records
from labeling.formats import native
from labeling.formats.records import content_id
from labeling.models import Project, Snapshot, Status
from rankloop import storage
from rankloop.catalog.services import NAME
from rankloop.chunks import chunks
from rankloop.errors import Refused
from rankloop.jobs import services as jobs
from rankloop.jobs.attempt import Attempt
from rankloop.jobs.models import ACTIVE, Job
from rankloop.text.writers import json_lines

EXAMPLES = 20


@transaction.atomic
def take(project: Project, name: str = "", judges: bool = False) -> Snapshot:
    project.lock()  # from here on, the split's shares cannot change
    taken = set(project.snapshots.values_list("name", flat=True))
    name = name or next(each for n in range(len(taken) + 1, 2 * len(taken) + 2) if (each := f"v{n}") not in taken)
    if not re.fullmatch(NAME, name) or name in taken:
        raise Refused("A snapshot needs a new name, of letters, digits, dots, dashes and underscores.")
    return project.snapshots.create(
        name=name, judges=judges, job=jobs.enqueue("snapshot", f"Snapshot {name}", project.slug, {})
    )


def find(project: Project, name: str) -> Snapshot:
    """One that can be read."""
    if not (snapshot := project.snapshots.filter(name=name).first()):
        raise Refused(f"The project has no snapshot {name[:100]!r}.")
    if snapshot.discarded or not snapshot.sha256:
        raise Refused(f"The snapshot {name} {'was discarded' if snapshot.discarded else 'is not finished'}.")
    return snapshot


def run(attempt: Attempt) -> dict[str, Any]:
    from labeling.stats.card import Card  # numpy is slow to import

    snapshot = Snapshot.objects.select_related("project").get(job=attempt.job)
    if snapshot.sha256:
        return {"sha256": snapshot.sha256}
    project, card = snapshot.project, Card()
    total, pseudonyms = project.prompts.count(), Pseudonyms(project)

    def rows() -> Iterator[dict[str, Any]]:
        for done, (record, status) in enumerate(records(project)):
            attempt.progress("Freezing the data", done, total)
            card.labels_left_out.update(keep_fit(record, snapshot.judges and status == Status.CURRENT))
            if status == Status.CURRENT:
                pseudonyms.apply(record)
                card.add(record)
                yield from native.write(record)
            else:
                card.prompts_left_out[status] += 1

    path, digest = attempt.folder / "snapshot.jsonl", hashlib.sha256()
    with path.open("wb") as file:
        for block in json_lines(rows()):
            file.write(block)
            digest.update(block)
    snapshot.sha256, snapshot.card = digest.hexdigest(), card.as_json(project.guidelines_version)
    storage.put_once(path, snapshot.path)
    with attempt.transaction():
        snapshot.save(update_fields=["sha256", "card"])
    return {"sha256": snapshot.sha256}


def prompt_ids(project: Project, uids: Collection[str]) -> dict[str, int]:
    """The prompts that a snapshot knows by these ids. There, one that a labeler wrote has the pseudonym's."""
    found = {
        uid: pk
        for some in chunks(uids, 2000)
        for uid, pk in project.prompts.filter(uid__in=some).values_list("uid", "id")
    }
    pseudonyms = Pseudonyms(project)
    for pk, messages, author in project.prompts.filter(source=AUTHORED).values_list("id", "messages", "user_id"):
        if (uid := content_id(messages, pseudonyms.of(author))) in uids:
            found[uid] = pk
    return found


def _ids(row: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "prompts", row["prompt_id"]
    yield from (("rankings", each["ranking_id"]) for each in row["rankings"])
    yield from (("demonstrations", each["demonstration_id"]) for each in row["demonstrations"])


def _line_starts(file: IO[bytes]) -> dict[int, int]:
    """By each line's hash."""
    starts, place = {}, 0
    for line in file:
        starts[hash(line)] = place
        place += len(line)
    return starts


def _rows_at(file: IO[bytes], places: Iterable[int]) -> Iterator[dict[str, Any]]:
    for place in places:
        file.seek(place)
        yield orjson.loads(file.readline())


def diff(old: Snapshot, new: Snapshot) -> dict[str, Any]:
    """By kind: how many were added and removed, and the first few of the prompts that they belong to."""
    changes: dict[str, dict[str, Any]] = {
        kind: {"added": 0, "removed": 0, "examples": []} for kind in ("prompts", "rankings", "demonstrations")
    }

    def note(change: str, kind: str, row: dict[str, Any]) -> None:
        changes[kind][change] += 1
        if changes[kind][change] <= EXAMPLES:
            example = {"change": change, "prompt_id": row["prompt_id"], "prompt": row["prompt"][-1]["content"][:200]}
            changes[kind]["examples"].append(example)

    if old.sha256 != new.sha256:
        with open_frozen(old) as before, open_frozen(new) as after:
            # Most lines are in both, and only the others are parsed.
            left, came = _line_starts(before), _line_starts(after)
            for same in left.keys() & came.keys():
                del left[same], came[same]
            unmatched = {each for row in _rows_at(before, left.values()) for each in _ids(row)}
            for row in _rows_at(after, came.values()):
                for each in _ids(row):
                    unmatched.remove(each) if each in unmatched else note("added", each[0], row)
            for row in _rows_at(before, left.values() if unmatched else ()):
                for kind, _ in unmatched.intersection(_ids(row)):
                    note("removed", kind, row)
    return {"old": old.name, "new": new.name, "same": old.sha256 == new.sha256, "changes": changes}


@transaction.atomic
def discard(snapshot: Snapshot) -> None:
    """Delete the data, as after an erasure. The name, the hash and the card stay, for the runs that used it."""
    if not snapshot.sha256 or Job.objects.filter(after=snapshot.job, state__in=ACTIVE).exists():
        raise Refused("The snapshot is in use by a job that has not finished.")
    Snapshot.objects.filter(pk=snapshot.pk).update(discarded=True)
    if not Snapshot.objects.filter(sha256=snapshot.sha256, discarded=False).exists():
        storage.remove(snapshot.path)
