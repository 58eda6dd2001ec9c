"""Figures over a whole project. A small project's are computed when asked for; a large one's by a job, and kept."""

import pkgutil
import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from labeling.models import Figures, Project
from rankloop.jobs import services as jobs
from rankloop.jobs.attempt import Attempt

# By name: the function, and the number of prompts or rankings up to which a page can wait for it.
KINDS = {
    "summary": ("labeling.summary:summary", 2000),
    "quality": ("labeling.quality:quality", 300),
    "standings": ("labeling.standings:standings", 2000),
}
FRESH = timedelta(seconds=30)
REST = 20  # between two jobs lie at least this many times the seconds that the first took


@dataclass(frozen=True)
class Result:
    data: Any  # None until the first job has finished
    computed_at: datetime | None = None  # None if just now
    refreshing: bool = False


def compute(project: Project, name: str) -> Any:
    return pkgutil.resolve_name(KINDS[name][0])(project)


def get(project: Project, name: str) -> Result:
    limit = KINDS[name][1]
    if not project.prompts.all()[limit:].exists() and not project.rankings.all()[limit:].exists():
        return Result(compute(project, name))
    kept, _ = Figures.objects.select_related("job").get_or_create(project=project, name=name)
    refreshing = bool(kept.job and kept.job.active)
    age = timezone.now() - (kept.job.created_at if kept.job else project.created_at)
    if not refreshing and (not kept.job or age > max(FRESH, timedelta(seconds=REST * kept.seconds))):
        _refresh(kept)
        refreshing = True
    return Result(kept.data, kept.computed_at, refreshing)


@transaction.atomic
def _refresh(kept: Figures) -> None:
    job = jobs.enqueue("figures", f"Compute {kept.name}", "", {"figures": kept.pk})
    won = Figures.objects.filter(pk=kept.pk, job=kept.job).update(job=job)  # several pages may ask at once
    if spare := kept.job if won else job:
        jobs.discard(spare)


def expire(project: Project) -> None:
    """After a large change: the next page that asks starts a job, however recent the last one is."""
    for kept in Figures.objects.filter(project=project, job__finished_at__isnull=False).select_related("job"):
        if kept.job:
            jobs.discard(kept.job)


def run(attempt: Attempt) -> None:
    kept = Figures.objects.select_related("project").get(pk=attempt.job.params["figures"])
    began, kept.computed_at = time.monotonic(), timezone.now()
    kept.data, kept.seconds = compute(kept.project, kept.name), time.monotonic() - began
    with attempt.transaction():
        kept.save(update_fields=["data", "computed_at", "seconds"])
