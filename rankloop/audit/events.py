"""Adding to the log, and reading it."""

import logging
from typing import Any

from django import forms
from django.db import Error
from django.db.models import QuerySet
from django.http import HttpRequest

from rankloop.audit.models import Event
from rankloop.sql import MAX_ID

logger = logging.getLogger(__name__)


def record(action: str, **fields: Any) -> None:
    """The deed is done by now: to fail would have the user do it twice. So the server's log is the fallback."""
    try:
        Event.objects.create(action=action, **fields)
    except Error as error:
        logger.error("An audit event could not be stored (%s): %s %s", error, action, fields)


def record_request(request: HttpRequest, action: str, user: Any = None, **fields: Any) -> None:
    via = Event.Via.API if request.path_info.startswith("/api/") else Event.Via.PAGE
    name = (user or request.user).get_username()
    record(action, user=name, via=via, address=request.META.get("REMOTE_ADDR", ""), **fields)


class Filter(forms.Form):
    project = forms.CharField(required=False, max_length=50)
    user = forms.CharField(required=False, max_length=150)
    action = forms.CharField(required=False, max_length=100, widget=forms.TextInput({"placeholder": "exported"}))
    before = forms.IntegerField(required=False, min_value=1, max_value=MAX_ID, widget=forms.HiddenInput)

    def events(self, project: str = "") -> QuerySet[Event]:
        """Newest first. A filter that cannot be read matches nothing."""
        if not self.is_valid():
            return Event.objects.none()
        given = self.cleaned_data
        wanted = {"project": project or given.get("project"), "user__iexact": given["user"]}
        wanted |= {"action__icontains": given["action"], "id__lt": given["before"]}
        return Event.objects.filter(**{name: value for name, value in wanted.items() if value}).order_by("-id")
