import socket
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.core import checks
from django.core.mail import get_connection
from django.db import connection

from rankloop import commands
from rankloop import storage as files
from rankloop.errors import Refused
from rankloop.jobs.models import Worker
from rankloop.migrating import migrate
from rankloop.operations import queues, shared_key
from rankloop.redaction import redact

DEVICE = "from rankloop.ml.device import Compute; print(Compute.choose())"


def database() -> str:
    migrate()
    files.check_choice()
    return f"{connection.display_name} {'.'.join(map(str, connection.get_database_version()))}"


def broker() -> str:
    if not settings.REDIS_URL:
        return "in the worker's memory"
    from redis import Redis

    Redis.from_url(settings.REDIS_URL, socket_timeout=5, socket_connect_timeout=5).ping()
    return "Redis answers"


def storage() -> str:
    return files.check()


def device() -> str:
    probe = subprocess.run([sys.executable, "-P", "-c", DEVICE], capture_output=True, text=True)
    if probe.returncode:
        raise Refused((probe.stderr.splitlines() or ["torch cannot be loaded"])[-1])
    return probe.stdout.strip()


def workers() -> str:
    if problems := [queue.problem for queue in queues.summary() if queue.problem]:
        raise Refused(" ".join(problems))
    return f"{Worker.alive().count()} live"


def worker() -> str:
    if not Worker.alive().filter(host=socket.gethostname()).exists():
        raise Refused(f"No worker on {socket.gethostname()} has reported in {settings.JOB_STALE_SECONDS} s.")
    return "this host's is live"


def key() -> str:
    if not shared_key.agrees():
        raise Refused(f"The server that started last has another secret key; {shared_key.ADVICE}.")
    return "the same as the last server's"


def deploy() -> str:
    found = checks.run_checks(include_deployment_checks=True)
    if serious := [each for each in found if each.is_serious(checks.WARNING) and not each.is_silenced()]:
        raise Refused(" ".join(f"{each.id}: {each.msg}" for each in serious))
    return "Django's deployment checks pass"


def mail() -> str:
    if not settings.MAIL:
        raise Refused("RANKLOOP_EMAIL_URL is not set.")
    with get_connection():
        return f"{settings.EMAIL_HOST} accepts the connection"


def oidc() -> str:
    from rankloop.accounts.oidc import check

    return check()


CHECKS = {each.__name__: each for each in (database, broker, storage, device, workers, worker, key, deploy, mail, oidc)}


def _usual() -> list[str]:
    served = (settings.HOME / "address").exists()  # only web servers use the key
    applies = {"worker": False, "key": served, "deploy": settings.TEAM, "mail": settings.MAIL, "oidc": settings.OIDC}
    return [name for name in CHECKS if applies.get(name, True)]


def outcome(check: Callable[[], str]) -> dict[str, Any]:
    try:
        return {"ok": True, "detail": redact(check())}
    except Exception as error:  # reporting any fault is this command's purpose
        return {"ok": False, "detail": redact(" ".join(str(error).split()))}


class Command(commands.Command):
    help = "Check the database, broker, storage, device and workers, and what else is set up."
    needs_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        about = "just this check; `worker` asks whether this host's worker lives, and `database` alone migrates"
        parser.add_argument("--only", action="append", choices=CHECKS, help=about)

    def run(self, **options: Any) -> None:
        results = {name: outcome(CHECKS[name]) for name in options["only"] or _usual()}
        self.show(results)
        if failed := [name for name, result in results.items() if not result["ok"]]:
            raise Refused(f"Not in order: {', '.join(failed)}.")

    def describe(self, result: Any) -> str:
        return "\n".join(f"{'ok' if r['ok'] else 'FAILED':<7}{name:<10}{r['detail']}" for name, r in result.items())
