"""The `rankloop` command."""

import gc
import os
import sys

import django
from django.core.management import execute_from_command_line, get_commands, load_command_class

from rankloop.errors import Refused

APPS = ("rankloop", "retrieval", "labeling", "training")


def _overview() -> str:
    ours = {name: load_command_class(app, name).help for name, app in get_commands().items() if app in APPS}
    lines = (f"  {name:<10}{summary}" for name, summary in sorted(ours.items()))
    return "\n".join(["Usage: rankloop COMMAND [--help]", "", *lines])


def _set_up() -> None:
    gc.disable()  # what is imported stays, and looking through it for garbage took a tenth of the start
    django.setup()
    gc.freeze()
    # Imports and exports make millions of small objects; at the default of 700, collecting takes a tenth of their time.
    gc.set_threshold(20_000)
    gc.enable()


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "rankloop.settings"
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        _set_up()
        if sys.argv[1:] in ([], ["help"], ["--help"], ["-h"]):
            print(_overview())
        else:
            execute_from_command_line(["rankloop", *sys.argv[1:]])
            gc.freeze()  # spares the exit a last collection
    except Refused as error:  # by the settings
        sys.exit(str(error))
