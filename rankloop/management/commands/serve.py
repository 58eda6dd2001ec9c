from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from rankloop import commands, server
from rankloop.accounts.models import User
from rankloop.accounts.services import absolute_url


class Command(commands.Command):
    help = "Serve the pages and the API, and run jobs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        server.add_address(parser)
        parser.add_argument("--no-worker", action="store_true", help="leave all jobs to `rankloop worker`")

    def run(self, **options: Any) -> None:
        self.host = options["host"]
        server.serve(self.host, options["port"], worker=not options["no_worker"], listening=self.announce)

    def announce(self) -> None:
        self.say(f"Rankloop is at {absolute_url('/')}")
        if self.host not in ("127.0.0.1", "localhost") and not settings.PUBLIC_URL:
            self.say("Other machines are turned away until RANKLOOP_URL names the address that they use.")
        if not User.objects.exists():
            self.say("There is no user yet. Add one with: rankloop user add NAME --role admin")
