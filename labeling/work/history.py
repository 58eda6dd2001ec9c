"""A labeler's own work."""

from datetime import timedelta
from statistics import median
from typing import Any

from django.utils import timezone

from labeling import browsing
from labeling.models import Assignment, Labeler, Project, Ranking, Status

PACE_RANKINGS = 50


def _labeler(project: Project, name: str) -> int:
    return Labeler.objects.filter(project=project, name=name).values_list("id", flat=True).first() or 0


def pace(project: Project, name: str) -> dict[str, Any]:
    """The counts are functions, so that a template pays only for those that it shows."""
    own = Ranking.objects.filter(labeler=_labeler(project, name), status=Status.CURRENT, assignment__isnull=False)
    recent = [s for s in own.order_by("-created_at").values_list("seconds", flat=True)[:PACE_RANKINGS] if s is not None]
    return {
        "last_day": own.filter(created_at__gt=timezone.now() - timedelta(days=1)).count,
        "last_month": own.filter(created_at__gt=timezone.now() - timedelta(days=30)).count,
        "median_seconds": median(recent) if recent else None,
    }


def submitted(project: Project, name: str, before: int | None) -> browsing.Page:
    done = Assignment.objects.filter(labeler=_labeler(project, name), state=Assignment.State.DONE)
    matching = done.select_related("task__prompt").prefetch_related("ranking_set")
    return browsing.page(done, matching, before)
