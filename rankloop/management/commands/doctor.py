import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.db import connection

from rankloop import commands
from rankloop.errors import Refused

DEVICE = "from rankloop.ml.device import Compute; print(Compute.choose())"


def database() -> str:
    commands.migrate()
    return f"{connection.display_name} {'.'.join(map(str, connection.get_database_version()))}"


def broker() -> str:
    if not settings.REDIS_URL:
        return "in the worker's memory"
    from redis import Redis

    Redis.from_url(settings.REDIS_URL, socket_timeout=5, socket_connect_timeout=5).ping()
    return "Redis answers"


def storage() -> str:
    with tempfile.TemporaryFile(dir=settings.HOME, buffering=0) as file:
        file.write(b"rankloop")
    return f"{settings.HOME}, {shutil.disk_usage(settings.HOME).free / 1e9:.0f} GB free"


def device() -> str:
    probe = subprocess.run([sys.executable, "-P", "-c", DEVICE], capture_output=True, text=True)
    if probe.returncode:
        raise Refused((probe.stderr.splitlines() or ["torch cannot be loaded"])[-1])
    return probe.stdout.strip()


def outcome(check: Callable[[], str]) -> dict[str, Any]:
    try:
        return {"ok": True, "detail": check()}
    except Exception as error:  # reporting any fault is this command's purpose
        return {"ok": False, "detail": " ".join(str(error).split())}


class Command(commands.Command):
    help = "Check the database, the broker, the storage and the device."
    needs_database = False

    def run(self, **options: Any) -> None:
        results = {check.__name__: outcome(check) for check in (database, broker, storage, device)}
        self.show(results)
        if failed := [name for name, result in results.items() if not result["ok"]]:
            raise Refused(f"Not in order: {', '.join(failed)}.")

    def describe(self, result: Any) -> str:
        return "\n".join(f"{'ok' if r['ok'] else 'FAILED':<7}{name:<10}{r['detail']}" for name, r in result.items())
