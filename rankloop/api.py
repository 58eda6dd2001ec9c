"""What every API route shares: strict JSON in, a rate limit, pages, and errors as {"detail": "one sentence"}."""

import re
from collections.abc import Mapping
from typing import IO, Any

from django.conf import settings
from django.core.cache import caches
from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework import exceptions, pagination, parsers, throttling
from rest_framework.response import Response

from rankloop.errors import Refused, Unreachable
from rankloop.text.clean import parse_json


def read_object(body: bytes) -> dict[str, Any]:
    if len(body) > settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
        raise Refused(f"The request is larger than {settings.DATA_UPLOAD_MAX_MEMORY_SIZE:,} bytes.")
    data = parse_json(body)
    if not isinstance(data, dict):
        raise Refused("The request must be a JSON object.")
    return data


class JSONParser(parsers.BaseParser):
    media_type = "application/json"

    def parse(self, stream: IO[bytes], media_type: Any = None, parser_context: Any = None) -> dict[str, Any]:
        return read_object(stream.read(settings.DATA_UPLOAD_MAX_MEMORY_SIZE + 1))


class Throttle(throttling.UserRateThrottle):
    cache = caches["throttle"]


class Pagination(pagination.CursorPagination):
    ordering = "-id"
    page_size, max_page_size, page_size_query_param = 100, 1000, "limit"

    def decode_cursor(self, request: Any) -> Any:
        cursor = super().decode_cursor(request)
        if cursor and not re.fullmatch("[0-9]{1,18}", str(cursor.position or 0)):
            raise exceptions.NotFound("That is not a cursor of this list.")
        return cursor


def _sentence(detail: Any) -> str:
    if isinstance(detail, Mapping):
        return " ".join(f"{name}: {_sentence(problem)}" for name, problem in detail.items())
    return " ".join(map(_sentence, detail)) if isinstance(detail, list) else str(detail)


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, Refused) and not isinstance(error, Unreachable):  # which is left to the middleware
        return Response({"detail": str(error)}, status=400)
    if isinstance(error, exceptions.ValidationError):
        return Response({"detail": _sentence(error.detail)}, status=400)
    from rest_framework.views import exception_handler  # which imports this module

    return exception_handler(error, context)


@csrf_exempt
def not_found(request: HttpRequest, rest: str) -> JsonResponse:
    return JsonResponse(
        {"detail": "There is no such route. Routes end in a slash; /api/v1/docs/ lists them."}, status=404
    )
