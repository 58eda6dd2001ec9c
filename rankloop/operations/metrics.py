"""Prometheus metrics. Those of requests are this process's own; the rest come from the database."""

from collections.abc import Iterator

from django.apps import apps
from django.conf import settings
from django.core.cache import caches
from django.db import Error
from django.db.models import Count
from django.http import HttpResponse
from prometheus_client import REGISTRY, Counter, Histogram, disable_created_metrics, generate_latest
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector

from rankloop.jobs.models import Job, State
from rankloop.operations import queues

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
COUNT_SECONDS = 60  # counting rankings reads a whole index

disable_created_metrics()
REQUESTS = Counter("rankloop_requests", "Requests answered.", ["method", "route", "status"])
LATENCY = Histogram("rankloop_request_seconds", "Time until the answer starts.", ["method", "route"])


def _stored() -> Iterator[Gauge]:
    jobs = Gauge("rankloop_jobs", "Jobs.", labels=["queue", "state"])
    counts = dict.fromkeys(((queue, state) for queue in settings.JOB_SLOTS for state in State.values), 0)
    counts |= {(queue, state): n for queue, state, n in Job.objects.values_list("queue", "state").annotate(Count("id"))}
    for labels, count in counts.items():
        jobs.add_metric(labels, count)
    yield jobs
    found = queues.summary()
    for name, about, values in (
        ("ready_jobs", "Queued jobs that wait only for a worker.", [each.ready for each in found]),
        ("oldest_ready_job_seconds", "How long the oldest of them has.", [each.waited for each in found]),
        ("workers", "Live workers that take from the queue.", [each.workers for each in found]),
    ):
        gauge = Gauge(f"rankloop_{name}", about, labels=["queue"])
        for queue, value in zip(found, values, strict=True):
            gauge.add_metric([queue.name], value)
        yield gauge
    rankings = caches["throttle"].get_or_set(
        "rankings", apps.get_model("labeling.Ranking").objects.count, COUNT_SECONDS
    )
    yield Gauge("rankloop_rankings", "Rankings stored, of any status.", rankings)


class Stored(Collector):
    def collect(self) -> list[Gauge]:
        try:
            found = list(_stored())
        except Error:
            found = []
        return [*found, Gauge("rankloop_database_up", "Whether the database answered.", bool(found))]


def response() -> HttpResponse:
    return HttpResponse(generate_latest(REGISTRY) + generate_latest(Stored()), content_type=CONTENT_TYPE)
