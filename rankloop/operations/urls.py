from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path

from rankloop.accounts.access import site_admin_required
from rankloop.operations import probes, queues


@site_admin_required
def workers(request: HttpRequest) -> HttpResponse:
    return render(request, "operations/workers.html", queues.overview())


urlpatterns = [
    path("healthz", probes.health),
    path("readyz", probes.readiness),
    path("metrics", probes.metrics),
    path("workers/", workers, name="workers"),
]
