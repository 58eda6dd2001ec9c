from django.contrib import auth, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from labeling import people
from labeling.access import ProjectRequest, requires
from labeling.forms import InviteForm, JoinForm
from rankloop.accounts.models import Role, User
from rankloop.accounts.views import signed_in
from rankloop.pages import done, posted, refusals_on, refusals_shown


@never_cache
@requires(Role.ADMIN)
def members(request: ProjectRequest) -> HttpResponse:
    project, form = request.project, InviteForm(posted(request))
    context = {
        "link": people.invite(project, **form.cleaned_data) if form.is_valid() else None,
        "form": form,
        "roles": Role.choices,
        "members": project.memberships.select_related("user").order_by("-role", "user__username"),
        "everywhere": User.objects.filter(role__isnull=False).order_by("username"),
        "invitations": people.open_invitations().filter(project=project).order_by("-id"),
    }
    return render(request, "labeling/people.html", context)


@require_POST
@requires(Role.ADMIN)
def change_member(request: ProjectRequest, member: int) -> HttpResponse:
    membership = get_object_or_404(request.project.memberships, pk=member)
    roles = {str(role.value): role for role in Role}
    role = None if "remove" in request.POST else roles.get(request.POST.get("role", ""), Role(membership.role))
    with refusals_shown(request):
        withdrawn = people.change_member(membership, role, by=request.user)
        outcome = f"has the {role.label.lower()} role" if role else "is no longer a member; their labels stay"
        links = " The invitations with which they could come back are withdrawn." * bool(withdrawn)
        messages.success(request, f"{membership.user.username} {outcome}.{links}")
    return redirect("people", request.project.slug)


@require_POST
@requires(Role.ADMIN)
def revoke_invitation(request: ProjectRequest, invitation: int) -> HttpResponse:
    get_object_or_404(request.project.invitations, pk=invitation).delete()
    return done(request, "The invitation is withdrawn.", "people", request.project.slug)


@never_cache
def join(request: HttpRequest, secret: str) -> HttpResponse:
    invitation, form = people.find_invitation(secret), JoinForm(posted(request))
    if invitation and request.method == "POST":
        with refusals_on(form):
            if request.user.is_authenticated:
                people.join(invitation, signed_in(request))
            elif form.is_valid():
                name, password = form.cleaned_data["username"], form.cleaned_data["password"]
                auth.login(request, people.join_as_new_user(invitation, name, password))
            if request.user.is_authenticated:
                return redirect("overview", invitation.project.slug)
    context = {"invitation": invitation, "form": form}
    return render(request, "labeling/join.html", context, status=200 if invitation else 410)
