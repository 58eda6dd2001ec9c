"""The whole site's log. labeling/audit.py has a project's."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import generics, serializers

from rankloop.accounts.access import IsSiteAdmin, site_admin_required
from rankloop.audit.events import Filter
from rankloop.audit.models import FIELDS, Event

PAGE = 50
FILTERS = [OpenApiParameter("user"), OpenApiParameter("action", description="A part of its name.")]


def page(request: HttpRequest, project: str = "") -> HttpResponse:
    form = Filter(request.GET)
    if project:
        del form.fields["project"]
    rows = list(form.events(project)[: PAGE + 1])
    listed = {"rows": rows[:PAGE], "before": rows[PAGE - 1].pk if len(rows) > PAGE else None}
    return render(request, "audit/log.html", {"form": form, "page": listed})


site_page = site_admin_required(page)


class EventSerializer(serializers.ModelSerializer):
    class Meta:
        model = Event
        fields = FIELDS


@extend_schema(parameters=[OpenApiParameter("project", description="Its slug."), *FILTERS], tags=["audit"])
class SiteEvents(generics.ListAPIView):
    """Who changed, launched or exported what, and who signed in. For admins of the whole site."""

    permission_classes = [IsSiteAdmin]
    serializer_class = EventSerializer
    queryset = Event.objects.none()

    def get_queryset(self) -> QuerySet[Any]:
        return Filter(self.request.query_params).events()


urlpatterns = [path("audit/", site_page, name="site_audit"), path("api/v1/audit/", SiteEvents.as_view())]
