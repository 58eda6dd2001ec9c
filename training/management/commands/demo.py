import os
import sys
import threading
import webbrowser
from argparse import ArgumentParser
from typing import Any

from rankloop import commands, server
from rankloop.accounts.services import sign_in_link
from rankloop.catalog.services import DEFAULT_MODEL
from training import demo


class Command(commands.Command):
    help = "Serve a sample project, and print a link that signs you in."

    def add_arguments(self, parser: ArgumentParser) -> None:
        server.add_address(parser)
        parser.add_argument("--model", default=DEFAULT_MODEL, help=f"writes the candidates (default: {DEFAULT_MODEL})")
        parser.add_argument("--no-browser", action="store_true", help="do not open the page")

    def run(self, **options: Any) -> None:
        user = demo.prepare(options["model"])

        def announce() -> None:
            self.show({"link": sign_in_link(user)})
            self.stdout.flush()
            # Without a screen, webbrowser would start a text browser in this terminal.
            screen = sys.platform == "darwin" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
            if screen and not options["no_browser"]:
                threading.Thread(target=webbrowser.open, args=[sign_in_link(user)], daemon=True).start()

        server.serve(options["host"], options["port"], worker=True, listening=announce)

    def describe(self, result: Any) -> str:
        return f"\nRankloop is running; Ctrl-C stops it. This link signs you in, once:\n\n  {result['link']}\n"
