"""Recording what pages and the API do: every change, download and sign-in."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import Any

from django.contrib.auth.signals import user_logged_in, user_logged_out
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponseBase
from rest_framework.exceptions import APIException

from rankloop.audit import actions, describing
from rankloop.audit.changes import Changes, watching
from rankloop.audit.events import record_request
from rankloop.errors import Refused

WAYS_IN = {
    "account_login": "password",
    "sign_in_link": "link",
    "join": "invitation",
    "new_password": "password reset",
    "openid_connect_callback": "single sign-on",
}


def _source(request: Any) -> str:
    match = request.resolver_match
    return match.url_name or getattr(match.func, "cls", match.func).__name__


def _given(request: HttpRequest, response: Any) -> Mapping[str, Any]:
    if request.method in ("GET", "HEAD"):
        return dict(request.GET.lists())
    if context := getattr(response, "renderer_context", None):
        with suppress(APIException, Refused):  # a body that the view had no use for
            return context["request"].data
        return {}
    return dict(request.POST.lists())


class Recorder:
    """Middleware."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: Any) -> HttpResponseBase:
        with ExitStack() as request.audit_stack:
            response = self.get_response(request)
        changes, named = getattr(request, "audit", (Changes(), None))
        if (changes.tables or response.streaming) and not 400 <= response.status_code < 500:
            self.record(request, response, changes, named)
        return response

    def process_view(self, request: Any, view: Callable[..., Any], _: Any, arguments: dict[str, Any]) -> None:
        if request.method in ("GET", "HEAD", "OPTIONS") or view.__module__ in actions.LABELING:
            return
        if _source(request) not in actions.UNRECORDED:
            request.audit = changes, _ = Changes(), describing.in_path(request.path_info, arguments)
            request.audit_stack.enter_context(watching(changes))

    def record(self, request: Any, response: HttpResponseBase, changes: Changes, named: list[str] | None) -> None:
        match, source, given = request.resolver_match, _source(request), _given(request, response)
        variant = "remove" if "remove" in given and match.url_name else request.method
        named = describing.in_path(request.path_info, match.kwargs) if named is None else named
        record_request(
            request,
            actions.name(f"{source} {variant}", source, otherwise=_plain(request), tables=changes.tables),
            project=match.kwargs.get("slug") or describing.project_of(changes.created),
            target=", ".join(named + describing.made(changes.created)),
            details=describing.details({**given, **match.kwargs}, changes.settings),
        )


def _plain(request: Any) -> str:
    return f"{request.method} /{request.resolver_match.route}"


@receiver(user_logged_in)
def _signed_in(request: Any, user: Any, **_: object) -> None:
    if request.resolver_match:
        record_request(request, "signed in", user, details={"by": WAYS_IN.get(_source(request), _plain(request))})


@receiver(user_logged_out)
def _signed_out(request: Any, user: Any, **_: object) -> None:
    if user and request.resolver_match:
        record_request(request, "signed out", user)
