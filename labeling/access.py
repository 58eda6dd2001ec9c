"""Who may do what in a project. Every page and API call goes through `project_for`."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.db.models import OuterRef, QuerySet, Subquery, Value
from django.db.models.functions import Coalesce, Greatest
from django.http import Http404, HttpRequest, HttpResponseBase, QueryDict

from labeling.models import Membership, Project
from rankloop import sql
from rankloop.accounts.models import Role, User
from rankloop.jobs.models import Job
from rankloop.pages import posted

View = Callable[..., HttpResponseBase]


class ProjectRequest(HttpRequest):
    user: User
    project: Project
    role: int


def projects_of(user: Any, role: Role = Role.LABELER) -> QuerySet[Any]:
    """The projects in which the user has at least this role, each with the `role` that they have."""
    own = Membership.objects.filter(project=OuterRef("pk"), user=user).values("role")
    held = Greatest(Coalesce(Subquery(own), 0, output_field=Membership._meta.get_field("role")), Value(user.role or 0))
    return Project.objects.annotate(role=held).filter(role__gte=role)


def project_for(user: Any, role: Role, *, slug: str = "", assignment: int = 0) -> tuple[Project, int]:
    """By its slug, or by one of its assignments. A project that one is not a member of does not exist."""
    by_assignment = "SELECT project_id FROM labeling_task t JOIN labeling_assignment a ON task_id = t.id AND a.id = %s"
    query = f"""
        SELECT p.*, m.role FROM labeling_project p
        LEFT JOIN labeling_membership m ON m.project_id = p.id AND m.user_id = %s
        WHERE {"p.slug = %s" if slug else f"p.id = ({by_assignment})"}"""
    project = sql.first(Project, query, user.pk, slug or min(assignment, sql.MAX_ID))
    if not project or not (held := max(vars(project)["role"] or 0, user.role or 0)):
        raise Http404(f"There is no such {'project' if slug else 'assignment'}.")
    if held < role:
        raise PermissionDenied(f"This takes the {role.label.lower()} role.")
    return project, held


def model_scopes(user: Any) -> list[str]:
    """A checkpoint holds what its project's data taught it, so only that project's admins may use it."""
    return list(projects_of(user, Role.ADMIN).values_list("slug", flat=True))


def corpus_scopes(user: Any, project: Project) -> list[str]:
    """A project has its own corpora. Those of no project are for the site's admins, who may use them in any."""
    return [project.slug, *[""] * user.is_site_admin]


def check_may_control(job: Job, role: int) -> None:
    """Whoever may start a job may cancel and resume it."""
    if job.kind not in ("import", "snapshot") and role < Role.ADMIN:
        raise PermissionDenied("This takes the admin role.")


def admin_to_post(request: ProjectRequest) -> QueryDict | None:
    """For a page that researchers read, and whose form is the admins'."""
    if request.method == "POST" and request.role < Role.ADMIN:
        raise PermissionDenied("This takes the admin role.")
    return posted(request)


def requires(role: Role) -> Callable[[View], View]:
    """For a page under a project's slug: puts the project and the user's role in it on the request."""

    def decorate(view: View) -> View:
        @login_required
        @wraps(view)
        def guarded(request: Any, slug: str, **arguments: Any) -> HttpResponseBase:
            request.project, request.role = project_for(request.user, role, slug=slug)
            return view(request, **arguments)

        vars(guarded)["role"] = role
        return guarded

    return decorate


def context(request: HttpRequest) -> dict[str, Any]:
    """For templates: the page's project, and what its visitor is in it."""
    role = getattr(request, "role", 0)
    return {
        "project": getattr(request, "project", None),
        "is_researcher": role >= Role.RESEARCHER,
        "is_admin": role >= Role.ADMIN,
    }
