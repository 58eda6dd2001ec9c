"""Joining through single sign-on, where there is no form in which to choose a name."""

import re
from contextlib import suppress
from itertools import count

from django.urls import Resolver404, resolve

from labeling import people
from labeling.models import Labeler
from rankloop.accounts import services as accounts
from rankloop.accounts.models import User


def by_invitation(path: str, wished: str) -> tuple[User, str] | None:
    """If the path is that of an open invitation: a new user, and the slug of the project that they have joined."""
    invitation = None
    with suppress(Resolver404):
        match = resolve(path)
        invitation = people.find_invitation(match.kwargs["secret"]) if match.url_name == "join" else None
    if not invitation:
        return None
    base = re.sub(r"[^\w.@+-]", "", User.normalize_username(wished))[:100] or "user"
    labelers = Labeler.objects.filter(project=invitation.project)
    names = (base if number == 1 else f"{base}-{number}" for number in count(1))
    name = next(name for name in names if not accounts.find_user(name) and not labelers.filter(name=name).exists())
    user = accounts.new_user(name)
    people.join(invitation, user)
    return user, invitation.project.slug
