import hashlib
import secrets
from typing import Any, Self

from allauth.socialaccount.models import SocialAccount
from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.db import models
from django.db.models.functions import Lower
from django.utils import timezone


class Role(models.IntegerChoices):
    """Each role may do all that the ones before it may."""

    LABELER = 1
    RESEARCHER = 2
    ADMIN = 3


class User(AbstractBaseUser):
    username = models.CharField("user name", max_length=150, unique=True, validators=[UnicodeUsernameValidator()])
    email = models.EmailField(blank=True)  # in lower case, and known to be theirs
    is_active = models.BooleanField(default=True)
    role = models.PositiveSmallIntegerField(choices=Role, null=True, help_text="Held in every project.")

    USERNAME_FIELD = "username"
    objects = BaseUserManager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                Lower("username"), name="one_user_per_name", violation_error_message="That user name is taken."
            ),
            models.UniqueConstraint(fields=["email"], condition=~models.Q(email=""), name="one_user_per_address"),
        ]

    @property
    def is_site_admin(self) -> bool:
        return self.role == Role.ADMIN

    @property
    def is_connected(self) -> bool:
        """To an account at the OIDC provider."""
        return SocialAccount.objects.filter(user=self).exists()


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


class Secret(models.Model):
    """A random value that is shown once. Only its hash is stored; at 256 bits a fast hash is enough."""

    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True

    @classmethod
    def issue(cls, **fields: Any) -> tuple[Self, str]:
        secret = secrets.token_hex(32)
        return cls._default_manager.create(digest=digest(secret), **fields), secret


class Link(Secret):
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    expires_at = models.DateTimeField()

    class Meta:
        abstract = True

    @classmethod
    def valid(cls, secret: str) -> "models.QuerySet[Self]":
        found = cls._default_manager.filter(digest=digest(secret), expires_at__gt=timezone.now(), user__is_active=True)
        return found.select_related("user")

    def use(self) -> bool:
        """True once: of two requests at the same moment, only one deletes the row."""
        return bool(self.delete()[0])


class SignInLink(Link):
    pass


class MailLink(Link):
    class Purpose(models.TextChoices):
        """The names of the routes."""

        RESET = "new_password"
        CONFIRM = "confirm_email"

    purpose = models.CharField(max_length=20, choices=Purpose)
    address = models.EmailField()


class Token(Secret):
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
