"""Telling other systems that a job or a project has finished. Each delivery is a job, so it outlasts a restart."""

import base64
import secrets
from typing import Any

import orjson
from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from labeling.models import Assignment, Project, Task, Webhook
from labeling.models.tasks import FREE
from rankloop import outbound
from rankloop.errors import Refused
from rankloop.jobs import services as jobs
from rankloop.jobs.attempt import Attempt, Later
from rankloop.jobs.models import ACTIVE, Job

RETRY_SECONDS = (5, 60, 600, 3600, 6 * 3600, 24 * 3600)
MAX_PER_PROJECT = 10


def _last_assignment() -> int:
    return Assignment.objects.aggregate(last=Max("id", default=0))["last"]


def _last_ranked(project: Project) -> int:
    return project.rankings.order_by("-id").values_list("assignment", flat=True).first() or 0


def add(project: Project, url: str, by: Any = None) -> Webhook:
    outbound.check_url(url)
    if project.webhooks.count() >= MAX_PER_PROJECT:
        raise Refused(f"A project may have {MAX_PER_PROJECT} webhooks.")
    secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    return project.webhooks.create(
        url=url, added_by=by, secret=secret, announced_assignment=_last_ranked(project) if _finished(project) else 0
    )


def _queue(webhook: Webhook, kind: str, data: dict[str, Any]) -> None:
    body = orjson.dumps({"type": kind, "timestamp": timezone.now(), "data": {"project": webhook.project.slug, **data}})
    jobs.enqueue("webhook", f"Deliver {kind}", "", {"webhook": webhook.pk, "body": body.decode()})


def _finished(project: Project) -> bool:
    """No ranking task is free or leased, and none is on its way."""
    leased = Assignment.objects.filter(expires_at__isnull=False, task__project=project, task__kind=Task.Kind.RANK)
    coming = Job.objects.filter(scope=project.slug, kind__in=["import", "generate"], state__in=ACTIVE)
    free = project.tasks.filter(FREE, kind=Task.Kind.RANK)
    return not (free.exists() or leased.filter(task__queued=True).exists() or coming.exists())


def announce() -> None:
    """Called by each worker's dispatcher. The conditional updates give every event to one of them."""
    for job in Job.objects.filter(announced=False, finished_at__isnull=False).order_by("id")[:100]:
        with transaction.atomic():
            if Job.objects.filter(pk=job.pk, announced=False, state=job.state).update(announced=True):
                hooks = Webhook.objects.filter(project__slug=job.scope, created_at__lte=job.finished_at)
                for webhook in hooks.select_related("project"):
                    _queue(
                        webhook,
                        "job.finished",
                        {"job": job.pk, "kind": job.kind, "title": job.title, "state": job.state},
                    )
    for webhook in Webhook.objects.select_related("project"):
        if _last_ranked(webhook.project) > webhook.announced_assignment and _finished(webhook.project):
            with transaction.atomic():
                unchanged = Webhook.objects.filter(pk=webhook.pk, announced_assignment=webhook.announced_assignment)
                if unchanged.update(announced_assignment=_last_assignment()):
                    _queue(webhook, "project.finished", {})


def run(attempt: Attempt) -> None:
    job = attempt.job
    if not (webhook := Webhook.objects.filter(pk=job.params["webhook"]).first()):
        return
    problem = outbound.post_signed(webhook.url, webhook.secret, f"msg_{job.key.hex}", job.params["body"].encode())
    Webhook.objects.filter(pk=webhook.pk).update(tried_at=timezone.now(), problem=problem)
    if problem:
        raise Later(problem, RETRY_SECONDS[job.attempt - 1]) if job.attempt <= len(RETRY_SECONDS) else Refused(problem)
