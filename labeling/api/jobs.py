from django.shortcuts import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from labeling.access import check_may_control
from labeling.api.base import ProjectView
from rankloop.accounts.models import Role
from rankloop.jobs import services
from rankloop.jobs.models import Job


class JobDetail(ProjectView):
    roles = {"GET": Role.RESEARCHER}

    def get(self, request: Request, slug: str, job: int) -> Response:
        found = get_object_or_404(Job, pk=job, scope=slug)
        return Response(found.as_json() | {"log": found.log()})


class Cancel(ProjectView):
    roles = {"POST": Role.RESEARCHER}

    def post(self, request: Request, slug: str, job: int) -> Response:
        found = get_object_or_404(Job, pk=job, scope=slug)
        check_may_control(found, self.role)
        services.cancel(found)
        found.refresh_from_db()
        return Response(found.as_json(), status=202)
