from datetime import timedelta

from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from rankloop.accounts.models import MailLink, SignInLink, Token, User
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


def redeem(secret: str) -> User | None:
    link = SignInLink.valid(secret).first()
    return link.user if link and link.use() else None


@transaction.atomic
def save_password(user: User) -> None:
    """Sessions are signed with the password's hash, so they end by themselves. Links by mail end here."""
    user.save(update_fields=["password"])
    MailLink.objects.filter(user=user).delete()


@transaction.atomic
def disable(user: User) -> None:
    """Every way in ends for good, so that whoever took over the account is not back when it is switched on again."""
    user.is_active = False
    user.set_unusable_password()
    user.save(update_fields=["is_active", "password"])
    for model in (Token, SignInLink, MailLink, SocialAccount):
        model.objects.filter(user=user).delete()


def enable(user: User) -> None:
    user.is_active = True
    user.save(update_fields=["is_active"])
