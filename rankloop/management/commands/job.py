from argparse import ArgumentParser
from typing import Any

from rankloop import commands
from rankloop.errors import Refused
from rankloop.jobs import foreground, services
from rankloop.jobs.models import Job

LISTED = 30


class Command(commands.Command):
    help = "List jobs, or show the log of, wait for, cancel or resume one."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["list", "log", "wait", "cancel", "resume"])
        parser.add_argument("id", type=int, nargs="?")
        foreground.add_detach(parser)

    def run(self, action: str = "", **options: Any) -> Any:
        if action == "list":
            return [job.as_json() for job in Job.objects.exclude(scope="").order_by("-id")[:LISTED]]
        if not (job := Job.objects.filter(pk=options["id"]).first()):
            raise Refused("Give the id of a job; `rankloop job list` shows them.")
        if action == "log":
            return job.log()
        if action != "wait":
            (services.cancel if action == "cancel" else services.resume)(job)
        if action != "cancel" and not options["detach"]:
            foreground.run(job)
        job.refresh_from_db()
        return job.as_json()

    def describe(self, result: Any) -> str:
        if isinstance(result, str):
            return result
        jobs = result if isinstance(result, list) else [result]
        lines = (f"{job['id']:>5}  {job['state']:<10} {job['title']}  {job['error'] or job['message']}" for job in jobs)
        return "\n".join(lines) or "There are no jobs."
