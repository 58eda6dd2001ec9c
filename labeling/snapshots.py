"""Freezing what is fit to train on."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from django.db import transaction

from labeling.exporting.export import json_lines
from labeling.exporting.records import keep_fit, records
from labeling.formats import native
from labeling.models import Project, Snapshot, Status
from rankloop.files import publish
from rankloop.jobs import services as jobs
from rankloop.jobs.attempt import Attempt
from rankloop.ranks import pairs

FORMAT_VERSION = 1


@transaction.atomic
def take(project: Project) -> Snapshot:
    project.lock()  # from here on, the split's shares cannot change
    return project.snapshots.create(job=jobs.enqueue("snapshot", "Snapshot", project.slug, {}))


def run(attempt: Attempt) -> dict[str, Any]:
    snapshot = Snapshot.objects.select_related("project").get(job=attempt.job)
    if snapshot.sha256:
        return {"sha256": snapshot.sha256}
    project, total = snapshot.project, snapshot.project.prompts.count()
    splits: dict[str, Counter[str]] = defaultdict(Counter)
    left_out: Counter[str] = Counter()

    def rows() -> Iterator[dict[str, Any]]:
        for done, (record, status) in enumerate(records(project)):
            attempt.progress("Freezing the data", done, total)
            left_out.update(keep_fit(record))
            if status == Status.CURRENT:
                splits[record.split].update(
                    prompts=1,
                    rankings=len(record.rankings),
                    comparisons=sum(len(pairs(ranking.ranks)) for ranking in record.rankings),
                    demonstrations=len(record.demonstrations),
                )
                yield from native.write(record)

    path, digest = attempt.folder / "snapshot.jsonl", hashlib.sha256()
    with path.open("wb") as file:
        for block in json_lines(rows()):
            file.write(block)
            digest.update(block)
    snapshot.sha256 = digest.hexdigest()
    snapshot.card = {"format_version": FORMAT_VERSION, "splits": splits, "left_out": left_out}
    publish(path, snapshot.path)
    with attempt.transaction():
        snapshot.save(update_fields=["sha256", "card"])
    return {"sha256": snapshot.sha256}
