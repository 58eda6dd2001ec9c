"""What machines ask: /healthz, /readyz and /metrics."""

import logging
from collections.abc import Callable
from functools import cache

from django.conf import settings
from django.db import Error
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.urls import resolve
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from rest_framework.exceptions import AuthenticationFailed

from rankloop.accounts.access import IsSiteAdmin
from rankloop.accounts.authentication import TokenAuthentication
from rankloop.operations import outages, shared_key

logger = logging.getLogger(__name__)
Handler = Callable[[HttpRequest], HttpResponseBase]
PATHS = {"/healthz", "/readyz", "/metrics"}


def answer_first(get_response: Handler) -> Handler:
    """Middleware. These come by plain HTTP and to any address, so they pass neither the host check nor the redirect."""

    def answer(request: HttpRequest) -> HttpResponseBase:
        return resolve(request.path_info).func(request) if request.path_info in PATHS else get_response(request)

    return answer


@never_cache
@require_safe
def health(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"status": "ok"})


@cache
def _report_key_once() -> None:
    logger.error("Not ready: a server with another secret key has started since; %s.", shared_key.ADVICE)


@never_cache
@require_safe
def readiness(request: HttpRequest) -> HttpResponse:
    """Labeling needs neither the broker nor the store, so neither is asked."""
    try:
        if shared_key.agrees():
            return JsonResponse({"status": "ok"})
        _report_key_once()
    except Error as error:
        logger.warning("Not ready: %s", error)
    return JsonResponse({"status": "unavailable"}, status=503, headers=outages.RETRY)


@never_cache
@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    from rankloop.operations import metrics  # commands load the routes too, and need none of it

    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    token = token.strip() if scheme.lower() in ("bearer", "token") else ""
    if not (settings.METRICS_TOKEN and constant_time_compare(token, settings.METRICS_TOKEN)):
        try:
            user, _ = TokenAuthentication().authenticate_credentials(token)
        except AuthenticationFailed:
            detail = "Send RANKLOOP_METRICS_TOKEN, or a site admin's API token, as `Authorization: Bearer ...`."
            return JsonResponse({"detail": detail}, status=401, headers={"WWW-Authenticate": "Bearer"})
        except Error:
            return JsonResponse({"detail": outages.AWAY}, status=503, headers=outages.RETRY)
        if not user.is_site_admin:
            return JsonResponse({"detail": IsSiteAdmin.message}, status=403)
    return metrics.response()
