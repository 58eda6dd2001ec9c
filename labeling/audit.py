"""A project's part of the audit log."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import generics

from labeling.access import ProjectRequest, requires
from labeling.api.base import ProjectView
from rankloop.accounts.models import Role
from rankloop.audit import views
from rankloop.audit.events import Filter
from rankloop.audit.models import Event


@requires(Role.ADMIN)
def page(request: ProjectRequest) -> HttpResponse:
    return views.page(request, request.project.slug)


@extend_schema(parameters=views.FILTERS)
class Events(ProjectView, generics.ListAPIView):
    """Who changed, launched or exported what in this project."""

    roles = {"GET": Role.ADMIN}
    serializer_class = views.EventSerializer
    queryset = Event.objects.none()

    def get_queryset(self) -> QuerySet[Any]:
        return Filter(self.request.query_params).events(self.kwargs["slug"])


urlpatterns = [
    path("projects/<slug:slug>/settings/audit/", page, name="audit"),
    path("api/v1/projects/<slug:slug>/audit/", Events.as_view()),
]
