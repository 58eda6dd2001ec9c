"""Recording what commands do."""

import getpass
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.db import connection
from django.utils.text import slugify

from rankloop.audit import actions, describing
from rankloop.audit.changes import Changes, watching
from rankloop.audit.events import record
from rankloop.audit.models import Event
from rankloop.jobs.models import Job


def _account() -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return f"uid {os.getuid()}"


class Command(Changes):
    def __init__(self, name: str, options: dict[str, Any]) -> None:
        super().__init__()
        self.sources = [f"rankloop {name} {options.get('action') or options.get('what')}", f"rankloop {name}"]
        self.options, self.recorded = options, False

    def __call__(self, execute: Callable[..., Any], *statement: Any) -> Any:
        if self.recorded:
            return execute(*statement)
        # A launch is recorded once it is committed, for the job may take hours and then fail.
        if Job._meta.db_table in self.tables and not connection.in_atomic_block:
            self.record()
        return super().__call__(execute, *statement)

    def record(self) -> None:
        self.recorded, options = True, self.options
        job = Job.objects.filter(pk=options["id"]).first() if self.sources[1] == "rankloop job" else None
        record(
            actions.name(*self.sources, otherwise=f"ran {self.sources[1]}", tables=self.tables),
            user=describing.short(_account()),
            via=Event.Via.COMMAND,
            address=socket.gethostname(),
            project=job.scope if job else slugify(options.get("project") or "")[:50],
            target=", ".join([f"job {job.pk}"] if job else describing.made(self.created)),
            details=describing.details(options | {"action": None}, self.settings),
        )


@contextmanager
def recording(name: str, options: dict[str, Any]) -> Iterator[None]:
    command = Command(name, options)
    if actions.UNRECORDED.intersection(command.sources):
        yield
    elif actions.COPYING.intersection(command.sources):
        try:
            yield
        except BrokenPipeError:  # its reader has some of it
            command.record()
            raise
        command.record()
    else:
        with watching(command):
            yield
        if command.tables and not command.recorded:
            command.record()
