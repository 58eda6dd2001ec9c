from argparse import ArgumentParser
from typing import Any

from rankloop import commands, server
from rankloop.accounts.models import User
from rankloop.accounts.services import absolute_url


class Command(commands.Command):
    help = "Serve the pages and the API, and run jobs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        server.add_address(parser)
        parser.add_argument("--no-worker", action="store_true", help="leave all jobs to `rankloop worker`")

    def run(self, **options: Any) -> None:
        server.serve(options["host"], options["port"], worker=not options["no_worker"], listening=self.announce)

    def announce(self) -> None:
        self.say(f"Rankloop is at {absolute_url('/')}")
        if not User.objects.exists():
            self.say("There is no user yet. Add one with: rankloop user add NAME --role admin")
