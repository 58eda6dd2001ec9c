"""An import as a job. Its transactions are short, so labelers keep working and a new attempt adds the rest."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

import orjson
from django.db.models import Count

from labeling import figures, screening
from labeling.formats.records import Record
from labeling.importing import hub
from labeling.importing.files import Options, Pass, Rejected
from labeling.importing.store import Store
from labeling.models import Candidate, Comparison, Demonstration, Labeler, Project, Prompt, Ranking, Task
from rankloop import sql, storage, uploads
from rankloop.chunks import chunks
from rankloop.jobs import services as jobs
from rankloop.jobs.attempt import Attempt
from rankloop.jobs.models import Job

BATCH_ROWS = 4000  # database rows that one transaction adds, roughly; each 4,000 characters count as one more
LISTED = 100
REPORT = "rejected.jsonl"
LARGE = 5000  # prompts and rankings


def start(project: Project, options: Options, *, upload: str = "", dataset: str = "") -> Job:
    """Import an upload, by its key, or a data set on the Hub."""
    dataset = dataset and hub.check_name(dataset)
    names = [dataset] if dataset else [file.name for file in uploads.staged(project.slug, upload)]
    title = f"Import {names[0]}" + (f" and {len(names) - 1} more" if len(names) > 1 else "")
    return jobs.enqueue(
        "import", title, project.slug, {"upload": upload, "dataset": dataset, "options": asdict(options)}
    )


def report_path(job: Job) -> Path:
    return job.folder / REPORT


def report(job: Job) -> Path | None:
    """The file of rejected rows, once there is one."""
    return path if (path := storage.fetch(report_path(job))).exists() else None


def rejected_rows(job: Job) -> Iterator[Rejected]:
    """Each without the row itself."""
    if path := report(job):
        with path.open("rb") as lines:
            yield from ({name: row[name] for name in ("file", "line", "reason")} for row in map(orjson.loads, lines))


def _batches(rows: Pass) -> Iterator[list[Record]]:
    batch: list[Record] = []
    size = 0
    for record in rows:
        batch.append(record)
        k = len(record.responses)
        texts = [*(m["content"] for m in record.messages), *(response.text for response in record.responses)]
        texts += [*(each.text for each in record.demonstrations), *(each["text"] for each in record.evidence)]
        size += 2 + k + len(record.rankings) * min(k, 20) ** 2 // 2 + sum(map(len, texts)) // 4000
        if size >= BATCH_ROWS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _in_two_splits(project: Project, users: set[str]) -> Iterator[str]:
    for some in chunks(sorted(users - {""}), 2000):
        own = project.prompts.filter(user_id__in=some).values("user_id").annotate(splits=Count("split", distinct=True))
        yield from own.filter(splits__gt=1).order_by("user_id").values_list("user_id", flat=True)


@sql.short_statements()
def run(attempt: Attempt) -> dict[str, Any]:
    job = attempt.job
    project, options = Project.objects.get(slug=job.scope), Options(**job.params["options"])
    if job.params["dataset"]:
        files = hub.download(job.params["dataset"], attempt.progress)
    else:
        files = uploads.staged(project.slug, job.params["upload"])
        attempt.leftovers.append(files[0].path.parent)
    store, written, users = Store(project), attempt.folder / REPORT, set[str]()
    try:
        with written.open("wb") as file:
            for storing in (False, True) if options.strict else (True,):
                rows = Pass(files, options, lambda row: file.write(orjson.dumps(row) + b"\n"))
                for batch in _batches(rows):
                    attempt.progress("Importing" if storing else "Checking", rows.position, rows.size)
                    if storing:
                        with attempt.transaction():
                            store.add(batch)
                        users.update(record.user_id for record in batch)
                rows.check()
    finally:
        # Also after an error halfway: the rows before it are stored, and should be usable.
        if not attempt.stop.is_set():
            ready = storage.prepare(written)
            with attempt.transaction():
                ready.publish(report_path(job))
            if store.counts["prompts"] + store.counts["rankings"] >= LARGE:
                sql.analyze(Prompt, Candidate, Task, Ranking, Comparison, Demonstration, Labeler)
            attempt.note("Looking for duplicates", 1, 1)
            held_back = screening.screen(project, atomic=attempt.transaction)
            figures.expire(project)
    attempt.progress("Checking the split", 1, 1)
    return {
        **store.counts,
        "held_back": held_back,
        "rejected_rows": rows.rejected,
        "rejected": list(islice(rejected_rows(job), LISTED)),
        "left_out": dict(rows.left_out + store.notes),
        "users_in_two_splits": list(islice(_in_two_splits(project, users), LISTED)),
    }
