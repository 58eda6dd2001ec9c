"""Erasing the prompts of one user ID, with their candidates, tasks and labels."""

from pathlib import Path
from typing import Any

import orjson
from django.db import connection
from django.db.models import Q

from labeling import figures, screening
from labeling.exporting.pseudonyms import AUTHORED, Pseudonyms
from labeling.exporting.records import open_frozen
from labeling.importing import job as importing
from labeling.models import HeldBack, Project, Prompt, Snapshot
from labeling.signals import erasing
from labeling.work import gold
from rankloop import files, storage, uploads
from rankloop.catalog import services as catalog
from rankloop.chunks import chunks
from rankloop.errors import Refused
from rankloop.jobs import services as jobs
from rankloop.jobs.attempt import Attempt
from rankloop.jobs.models import ACTIVE, Job


def start(project: Project, user_id: str) -> Job:
    if not (user_id := user_id.strip()):
        raise Refused("Give the user ID to erase.")
    if Job.objects.filter(scope=project.slug, kind__in=["import", "snapshot"], state__in=ACTIVE).exists():
        raise Refused("An import or a snapshot is under way and could keep the data; erase once it has finished.")
    return jobs.enqueue("erase", "Erase a user ID", project.slug, {"user_id": user_id})


def _holds(snapshot: Snapshot, user_id: str, pseudonym: str) -> bool:
    marks = [b'"user_id":' + orjson.dumps(each) for each in (user_id, pseudonym)]
    with open_frozen(snapshot) as lines:
        rows = (orjson.loads(line) for line in lines if marks[0] in line or marks[1] in line)
        return any(row["user_id"] == (pseudonym if row["source"] == AUTHORED else user_id) for row in rows)


def _scrub_report(path: Path, user_id: str) -> None:
    """Rejected rows were never read, so any that mentions the ID loses its content."""
    mark = orjson.dumps(user_id)[1:-1]
    with files.scratch(storage.fetch(path).parent) as scrubbed:
        with path.open("rb") as lines, scrubbed.open("wb") as clean:
            for row in map(orjson.loads, lines):
                clean.write(orjson.dumps(row | {"row": None} if mark in orjson.dumps(row["row"]) else row) + b"\n")
        storage.put(scrubbed, path)


def run(attempt: Attempt) -> dict[str, Any]:
    project, user_id = Project.objects.get(slug=attempt.job.scope), attempt.job.params["user_id"]
    ids = list(project.prompts.filter(user_id=user_id).values_list("id", flat=True))
    if connection.vendor == "sqlite":
        connection.cursor().execute("PRAGMA secure_delete=ON")  # or the text stays in the file's free pages
    for number, some in enumerate(chunks(ids, 100)):
        attempt.progress("Erasing", 100 * number, len(ids))
        with attempt.transaction():
            project.lock()
            prompts = Prompt.objects.filter(pk__in=some)
            erasing.send(Prompt, project=project, turns={prompt.last_turn for prompt in prompts})
            # Other users' duplicates of these are judged again.
            Prompt.objects.filter(duplicate_of__in=some, held_back=HeldBack.DUPLICATE).update(
                held_back=HeldBack.UNSCREENED
            )
            prompts.delete()
            gold.recount(project)
    screening.screen(project, atomic=attempt.transaction)
    figures.expire(project)
    storage.remove(uploads.root(project.slug))
    own = Job.objects.filter(Q(scope=project.slug) | Q(leader__scope=project.slug))
    for job in own.exclude(state__in=ACTIVE).exclude(kind="train"):
        for left_over in job.attempt_folders():
            storage.remove(left_over)
        if storage.sizes(importing.report_path(job)):
            _scrub_report(importing.report_path(job), user_id)

    attempt.progress("Looking through the snapshots")
    pseudonym = Pseudonyms(project).of(user_id)
    kept = project.snapshots.filter(discarded=False).exclude(sha256="").order_by("id")
    holding = [snapshot for snapshot in kept if _holds(snapshot, user_id, pseudonym)]
    checkpoints = catalog.descendants({snapshot.sha256 for snapshot in holding})
    with attempt.transaction():
        Snapshot.objects.filter(pk__in=[snapshot.pk for snapshot in holding]).update(holds_erased=True)
    return {"prompts": len(ids), "snapshots": [each.name for each in holding], "checkpoints": checkpoints}
