"""Each request is counted, timed and logged by its route's pattern. Its path may hold a secret, and is never used."""

import logging
import re
import time
import uuid
from http import HTTPMethod

from django.core.signals import request_finished
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponseBase
from django.utils.functional import SimpleLazyObject

from rankloop.operations import metrics
from rankloop.operations.json_logs import request_id
from rankloop.operations.probes import Handler

logger = logging.getLogger("rankloop.requests")
GIVEN_ID = re.compile("[A-Za-z0-9_-]{1,60}")


def _user_id(request: HttpRequest) -> int | None:
    """Only if the request has looked its user up: the log costs no query, and works without the database."""
    user = vars(request).get("user")
    return getattr(vars(request).get("_cached_user") if type(user) is SimpleLazyObject else user, "pk", None)


@receiver(request_finished)
def _forget(**_: object) -> None:
    """Not earlier, since Django logs a failed response only after the last middleware."""
    request_id.set("")


def observe(get_response: Handler) -> Handler:
    def observed(request: HttpRequest) -> HttpResponseBase:
        given, start = request.META.get("HTTP_X_REQUEST_ID", ""), time.perf_counter()
        request_id.set(given if GIVEN_ID.fullmatch(given) else uuid.uuid4().hex)
        response = get_response(request)
        seconds, status = time.perf_counter() - start, response.status_code
        method = str(request.method) if request.method in HTTPMethod.__members__ else "other"
        route = f"/{request.resolver_match.route}" if request.resolver_match else "none"
        metrics.REQUESTS.labels(method, route, status).inc()
        metrics.LATENCY.labels(method, route).observe(seconds)
        if logger.isEnabledFor(logging.INFO):
            about = {"method": method, "route": route, "status": status, "seconds": round(seconds, 4)}
            logger.info("%s %s %s", method, route, status, extra=about | {"user": _user_id(request)})
        response["X-Request-ID"] = request_id.get()
        return response

    return observed
