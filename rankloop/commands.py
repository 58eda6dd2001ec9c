"""What all commands share: a migrated home, the audit log, `--json`, and one sentence on failure."""

import json
import logging
import os
import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Mapping
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand
from django.core.serializers.json import DjangoJSONEncoder
from django.db import OperationalError, connection

from rankloop import files, storage
from rankloop.audit.shell import recording
from rankloop.errors import Refused
from rankloop.migrating import migrate
from rankloop.ml.options import Options
from rankloop.redaction import redact

logger = logging.getLogger(__name__)
DJANGO_OPTIONS = (
    "--version",
    "--verbosity",
    "--settings",
    "--pythonpath",
    "--traceback",
    "--no-color",
    "--force-color",
)


def key_values(given: list[str], flag: str) -> dict[str, str]:
    if malformed := [item for item in given if "=" not in item]:
        raise Refused(f"{flag} takes key=value, not {malformed[0]!r}.")
    return {key.strip(): value for key, _, value in (item.partition("=") for item in given)}


def add_settings(parser: ArgumentParser, tables: Mapping[str, type[Options]]) -> None:
    """`--set`, with its keys listed under `--help`."""
    parser.formatter_class = RawDescriptionHelpFormatter
    parser.epilog = "\n\n".join(
        "\n".join([f"{title}:", *(f"  {f'{f.name}={f.default}':<26}{f.metadata['doc']}" for f in options.described())])
        for title, options in tables.items()
    )
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change one setting")


def table(rows: Mapping[str, Mapping[str, float]]) -> str:
    """Figures by row and column."""
    names, first = list({name: 0 for row in rows.values() for name in row}), max(map(len, rows), default=0)
    cells = {"": names} | {
        key: [format(row[x], "," if isinstance(row[x], int) else ".3f") if x in row else "" for x in names]
        for key, row in rows.items()
    }
    return "\n".join(
        key.ljust(first) + "".join(cell.rjust(max(len(name), 7) + 2) for cell, name in zip(own, names, strict=True))
        for key, own in cells.items()
    )


class Queued(dict[str, int]):
    """The result of a command that has left its job to a worker."""


class Command(BaseCommand):
    requires_system_checks: list[str] = []
    suppressed_base_arguments = set(DJANGO_OPTIONS)
    needs_database = True

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> Any:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        parser.add_argument("--json", action="store_true", help="print the result as one JSON value")
        return parser

    def run(self, **options: Any) -> Any:
        """Do the work and return its result as JSON data, or None if there is nothing to print."""
        raise NotImplementedError

    def describe(self, result: Any) -> str:
        """The result for a person to read."""
        return str(result)

    def show(self, result: Any) -> None:
        if self.json:
            self.stdout.write(json.dumps(result, cls=DjangoJSONEncoder))
        elif isinstance(result, Queued):
            self.stdout.write(f"Queued as job {result['job']}.")
        else:
            self.stdout.write(self.describe(result))

    def say(self, message: str) -> None:
        if settings.JSON_LOGS and not sys.stderr.isatty():
            logger.info(message)
        else:
            print(message, file=sys.stderr, flush=True)

    def handle(self, **options: Any) -> None:
        self.json = options["json"]
        try:
            if self.needs_database:
                migrate()
                storage.check_choice()
            with recording(type(self).__module__.rpartition(".")[2], options):
                result = self.run(**options)
            if result is not None:
                self.show(result)
        except Refused as error:
            sys.exit(str(error))
        except OperationalError as error:
            full = connection.vendor == "sqlite" and files.is_full(settings.HOME)  # it may say only "disk I/O error"
            sys.exit(
                f"The database cannot be used: {'the disk is full.' if full else redact(str(error).splitlines()[0])}"
            )
        except BrokenPipeError:  # as after `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(141)
        except OSError as error:
            sys.exit(f"{error.filename or 'Error'}: {error.strerror}.")
        except KeyboardInterrupt:
            sys.exit(130)
