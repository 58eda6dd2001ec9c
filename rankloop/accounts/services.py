from datetime import timedelta

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from rankloop.accounts.models import SignInLink, User, digest
from rankloop.errors import Refused

LINK_LIFETIME = timedelta(days=7)
DEFAULT_PORT = 8000


def remember_address(address: str) -> None:
    """So that links printed by other commands name the port that the server last used."""
    (settings.HOME / "address").write_text(address)


def absolute_url(path: str) -> str:
    last = settings.HOME / "address"
    return (settings.PUBLIC_URL or (last.read_text() if last.exists() else f"http://127.0.0.1:{DEFAULT_PORT}")) + path


def find_user(name: str) -> User | None:
    return User.objects.filter(username__iexact=User.normalize_username(name)).first()


def new_user(name: str, password: str | None = None) -> User:
    """Without a password, the user signs in by link."""
    user = User(username=name)
    user.set_password(password)
    try:
        user.full_clean(exclude=["role"])
    except ValidationError as error:
        raise Refused(error.messages[0]) from None
    user.save()
    return user


def sign_in_link(user: User) -> str:
    _, secret = SignInLink.issue(user=user, expires_at=timezone.now() + LINK_LIFETIME)
    return absolute_url(reverse("sign_in_link", args=[secret]))


def valid_links(secret: str) -> QuerySet[SignInLink]:
    return SignInLink.objects.filter(digest=digest(secret), expires_at__gt=timezone.now(), user__is_active=True)


def redeem(secret: str) -> User | None:
    """The link's user, once: of two requests at the same moment, only one deletes the row."""
    link = valid_links(secret).select_related("user").first()
    return link.user if link and link.delete()[0] else None
