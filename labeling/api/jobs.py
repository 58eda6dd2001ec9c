from typing import Any

from django.db.models import QuerySet
from django.http import FileResponse
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from labeling.access import check_may_control
from labeling.api.base import ProjectView, parameters
from labeling.forms import JobFilter
from labeling.views.data import rejected_file
from rankloop.accounts.models import Role
from rankloop.jobs import services
from rankloop.jobs.models import PUBLIC_FIELDS, Job


class JobSerializer(serializers.ModelSerializer):
    class Meta:
        model = Job
        fields = PUBLIC_FIELDS


class JobWithLogSerializer(JobSerializer):
    log = serializers.CharField(help_text="Its end.")

    class Meta(JobSerializer.Meta):
        fields = [*PUBLIC_FIELDS, "log"]


def started(job: Job) -> Response:
    job.refresh_from_db()
    return Response(JobSerializer(job).data, status=202)


class JobView(ProjectView):
    roles = {"GET": Role.RESEARCHER}
    serializer_class = JobSerializer
    queryset = Job.objects.all()
    within = "scope"


@extend_schema_view(get=extend_schema(parameters=parameters(JobFilter)))
class Jobs(JobView, generics.ListAPIView):
    """Imports, generation, snapshots, erasures and runs."""

    def filter_queryset(self, queryset: Any) -> QuerySet[Any]:
        return queryset.filter(**{name: value for name, value in self.query(JobFilter).items() if value})


class JobDetail(JobView, generics.RetrieveAPIView):
    """Progress, result and log."""

    serializer_class = JobWithLogSerializer


class Cancel(JobView):
    """Whoever may start a job may cancel it."""

    roles = {"POST": Role.RESEARCHER}
    act = staticmethod(services.cancel)

    @extend_schema(request=None, responses={202: JobSerializer})
    def post(self, request: Request, slug: str, pk: int) -> Response:
        check_may_control(job := self.get_object(), self.role)
        self.act(job)
        return started(job)


class Resume(Cancel):
    """Go on with a failed or cancelled job."""

    act = staticmethod(services.resume)


class RejectedRows(JobView):
    """The rows that an import could not use, as JSON Lines."""

    @extend_schema(responses={(200, "application/jsonl"): bytes})
    def get(self, request: Request, slug: str, pk: int) -> FileResponse:
        return rejected_file(self.get_object())
