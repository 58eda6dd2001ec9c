"""Members of a project, and how they join."""

from datetime import timedelta

from django.db import transaction
from django.db.models import F, QuerySet
from django.urls import reverse
from django.utils import timezone

from labeling.models import Invitation, Labeler, Membership, Project
from labeling.work import leases
from rankloop.accounts import services as accounts
from rankloop.accounts.models import Role, User, digest
from rankloop.errors import Refused

INVITATION_LIFETIME = timedelta(days=14)


@transaction.atomic
def set_role(project: Project, user: User, role: int | None) -> int:
    """None removes the member. Returns how many invitations are withdrawn."""
    membership, withdrawn = project.memberships.filter(user=user), 0
    if membership.filter(role__gt=role or 0).exists():
        # Whoever has seen a link can use it, also under a new name, and nobody knows who has seen which.
        withdrawn, _ = open_invitations().filter(project=project, role__gt=role or 0).delete()
        project.webhooks.filter(added_by=user).delete()  # they would go on telling its receiver about the project
    if role:
        project.memberships.update_or_create(user=user, defaults={"role": role})
    else:
        membership.delete()
        leases.end_all(project, user.username)
    return withdrawn


@transaction.atomic
def add_user(name: str, role: Role, project: Project | None) -> User:
    """Create the user if need be. Without a project, the role holds in every one."""
    user = accounts.find_user(name) or accounts.new_user(name)
    if project:
        set_role(project, user, role)
    else:
        user.role = role
        user.save(update_fields=["role"])
    return user


def change_member(membership: Membership, role: int | None, by: object) -> int:
    """An admin's `set_role`."""
    if (user := membership.user) == by:
        raise Refused("Only another admin can change your own role, so that a project keeps one.")
    if user.role and user.role > (role or 0):
        held = Role(user.role).label.lower()
        raise Refused(f"{user.username} has the {held} role in every project, which no one project can take away.")
    return set_role(membership.project, user, role)


def invite(project: Project, role: int, places: int) -> str:
    expires_at = timezone.now() + INVITATION_LIFETIME
    _, secret = Invitation.issue(project=project, role=role, places=places, expires_at=expires_at)
    return accounts.absolute_url(reverse("join", args=[secret]))


def open_invitations() -> QuerySet[Invitation]:
    return Invitation.objects.filter(places__gt=0, expires_at__gt=timezone.now())


def find_invitation(secret: str) -> Invitation | None:
    return open_invitations().filter(digest=digest(secret)).select_related("project").first()


@transaction.atomic
def join(invitation: Invitation, user: User) -> None:
    if invitation.project.memberships.filter(user=user, role__gte=invitation.role).exists():
        return
    if not open_invitations().filter(pk=invitation.pk).update(places=F("places") - 1):
        raise Refused("This invitation is used up; ask for a new one.")
    set_role(invitation.project, user, invitation.role)


@transaction.atomic
def join_as_new_user(invitation: Invitation, name: str, password: str) -> User:
    # A user's labels are those under their name, so nobody may pick the name of an imported labeler.
    if Labeler.objects.filter(project=invitation.project, name=User.normalize_username(name)).exists():
        raise Refused("That user name is taken.")
    user = accounts.new_user(name, password)
    join(invitation, user)
    return user
