from typing import Any

from rest_framework.request import Request
from rest_framework.response import Response

from labeling.api.base import ProjectView
from labeling.work import leases, showing, submitting
from rankloop.accounts.models import Role


class Next(ProjectView):
    roles = {"POST": Role.LABELER}

    def post(self, request: Request, slug: str) -> Response:
        assignment = leases.lease(self.project, self.username, self.role)
        if not assignment:
            return Response(status=204)
        return Response(showing.shown(assignment) | {"questions": self.project.questions})


class SubmitRanking(ProjectView):
    roles = {"POST": Role.LABELER}

    def post(self, request: Request, assignment: int) -> Response:
        data: Any = request.data
        ranking, new = submitting.submit_ranking(self.project, self.username, self.role, assignment, data)
        return Response({"ranking_id": f"rl_{ranking.uid}"}, status=201 if new else 200)
