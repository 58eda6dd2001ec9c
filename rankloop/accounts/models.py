import hashlib
import secrets
from typing import Any, Self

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
    email = models.EmailField(blank=True)
    is_active = models.BooleanField(default=True)
    role = models.PositiveSmallIntegerField(choices=Role, null=True, help_text="Held in every project.")

    USERNAME_FIELD = "username"
    objects = BaseUserManager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                Lower("username"), name="one_user_per_name", violation_error_message="That user name is taken."
            )
        ]

    @property
    def is_site_admin(self) -> bool:
        return self.role == Role.ADMIN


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


class SignInLink(Secret):
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    expires_at = models.DateTimeField()


class Token(Secret):
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
