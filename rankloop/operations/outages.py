"""When the database or the bucket is away, or the disk is full, the answer is 503: the request is not at fault."""

import errno
import logging
import sqlite3
import sys
from collections.abc import Callable

from django.db import DatabaseError, InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.views import defaults

from rankloop.errors import Unreachable

logger = logging.getLogger(__name__)
RETRY = {"Retry-After": "5"}
AWAY = "The database is busy or out of reach; try again in a few seconds."
FULL = "The server's disk is full; try again once room has been made."
# Both drivers also raise OperationalError for a query that can never work, which is a bug and stays a 500.
SQLITE = dict.fromkeys([sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_CANTOPEN], AWAY)
SQLITE |= {sqlite3.SQLITE_IOERR: AWAY, sqlite3.SQLITE_FULL: FULL}
# By how the SQLSTATE starts: no room; connection, deadlock, resources, shutdown, I/O; lock timeout, a standby.
POSTGRESQL = {("53100",): FULL, ("08", "40", "53", "57", "58", "55P03", "25006"): AWAY}


def reason(error: BaseException | None) -> str | None:
    """The sentence for the user, if this error or one that led to it will pass."""
    if error is None:
        return None
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return FULL
    if isinstance(error, Unreachable):
        return str(error)
    driver = error.__cause__
    if isinstance(driver, sqlite3.Error):
        found = SQLITE.get(getattr(driver, "sqlite_errorcode", 0) & 0xFF)
    elif state := getattr(driver, "pgcode", None):
        found = next((sentence for starts, sentence in POSTGRESQL.items() if state.startswith(starts)), None)
    else:  # without a state, the server never answered
        found = AWAY if driver and type(error) in (OperationalError, InterfaceError, DatabaseError) else None
    return found or reason(error.__context__)


def _answer(request: HttpRequest, detail: str, status: int, headers: dict[str, str]) -> HttpResponse:
    if request.path_info.startswith("/api/") or "text/html" not in request.headers.get("Accept", ""):
        return JsonResponse({"detail": detail}, status=status, headers=headers)
    # Without the request, whose user would be looked up in the database.
    return HttpResponse(render_to_string(f"{status}.html", {"detail": detail}), status=status, headers=headers)


def _retry(request: HttpRequest, error: BaseException | None) -> HttpResponse | None:
    if not (detail := reason(error)):
        return None
    logger.warning("A request is asked to retry: %s", " ".join(str(error).split()))
    response = _answer(request, detail, 503, RETRY)
    vars(response)["_has_been_logged"] = True  # or Django would add a traceback for each
    return response


class AskToRetry:
    """Middleware, for errors in views. Those in other middleware reach the two handlers below."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        return self.get_response(request)

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return _retry(request, error)


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    """Django takes any failure to save a session for the client's fault."""
    return _retry(request, exception) or defaults.bad_request(request, exception)


def server_error(request: HttpRequest) -> HttpResponse:
    fault = "This is a fault in Rankloop; the server's log has the details."
    return _retry(request, sys.exception()) or _answer(request, fault, 500, {})
