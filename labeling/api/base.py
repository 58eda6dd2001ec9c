from typing import Any

from django.http import Http404
from rest_framework.request import Request
from rest_framework.views import APIView

from labeling.access import project_for
from labeling.models import Assignment, Project
from rankloop.accounts.models import Role


class ProjectView(APIView):
    """Finds the project by its slug or by an assignment, and checks the role that the method takes."""

    roles: dict[str, Role]
    project: Project
    role: int
    username: str

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        slug = kwargs.get("slug")
        if not slug:
            found = Assignment.objects.filter(pk=kwargs["assignment"]).values_list("labeler__project__slug", flat=True)
            if not (slug := found.first()):
                raise Http404("There is no such assignment.")
        needed = self.roles.get(str(request.method), min(self.roles.values()))
        self.project, self.role = project_for(request.user, slug, needed)
        self.username = request.user.get_username()
