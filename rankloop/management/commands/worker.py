from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from rankloop import commands


class Command(commands.Command):
    help = "Run jobs, without the pages."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--queue", action="extend", nargs="+", choices=settings.JOB_SLOTS, help="default: all of them"
        )

    def run(self, **options: Any) -> None:
        from rankloop.jobs.worker import work

        queues = options["queue"] or list(settings.JOB_SLOTS)
        self.say(f"Working on the queues {', '.join(queues)}.")
        work(queues)
