from typing import Any, NoReturn

from django.db import models
from django.utils import timezone

FIELDS = ["id", "at", "user", "via", "address", "action", "project", "target", "details"]
APPEND_ONLY = "The audit log is only added to."


class Event(models.Model):
    """Names stand in for foreign keys, so that an event outlasts what it is about."""

    class Via(models.TextChoices):
        PAGE = "page"
        API = "api", "API"
        COMMAND = "command"

    at = models.DateTimeField(default=timezone.now)
    user = models.TextField()  # for a command, the account on its host
    via = models.CharField(max_length=10, choices=Via)
    address = models.TextField(blank=True)  # the client's, or the name of a command's host
    action = models.TextField()
    project = models.CharField(max_length=50, blank=True)  # its slug
    target = models.TextField(blank=True)
    details = models.JSONField(default=dict)

    class Meta:
        indexes = [models.Index(fields=["project", "id"], name="events_of_a_project")]

    def save(self, *arguments: Any, **options: Any) -> None:
        if not self._state.adding:
            raise TypeError(APPEND_ONLY)
        super().save(*arguments, **options)

    def delete(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(APPEND_ONLY)
