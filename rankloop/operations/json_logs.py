"""Log records as one JSON object a line."""

import logging
from contextvars import ContextVar
from typing import Any

from pythonjsonlogger.json import JsonFormatter

from rankloop.redaction import redact

request_id: ContextVar[str] = ContextVar("request_id", default="")


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _redacted(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_redacted, value))
    return value if isinstance(value, int | float | None) else redact(str(value))


class Formatter(JsonFormatter):
    def __init__(self) -> None:
        names = {"levelname": "level", "name": "logger", "exc_info": "traceback"}
        super().__init__(["levelname", "name", "message"], rename_fields=names, timestamp="time")
        logging.captureWarnings(True)  # or they would be plain lines among these

    def process_log_record(self, log_data: dict[str, Any]) -> dict[str, Any]:
        log_data.pop("request", None)  # Django's, which prints with its query string
        current = {"request_id": request_id.get()} if request_id.get() else {}
        return {"time": log_data.pop("time").isoformat(timespec="milliseconds")} | current | _redacted(log_data)
