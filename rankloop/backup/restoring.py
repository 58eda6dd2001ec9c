"""Filling an empty install from a backup. The rows come last and in one transaction, so a failure leaves it empty."""

import io
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import orjson
from django.apps import apps
from django.conf import settings
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor

from rankloop import files, sql, storage
from rankloop.backup import FILES, FORMAT_VERSION, MANIFEST, TABLES, tables
from rankloop.errors import Refused
from rankloop.jobs.models import Worker
from rankloop.migrating import migrate

ROOTS = ("accounts.User", "jobs.Job", "catalog.Checkpoint", "retrieval.Corpus", "labeling.Project")


def _check_empty() -> None:
    if any(apps.get_model(name).objects.exists() for name in ROOTS):
        raise Refused("This install holds data already; restore into a new RANKLOOP_HOME, and a new database.")
    if Worker.alive().exists():
        raise Refused("A worker is running on this install; stop it and the server first.")


def _put_files(archive: zipfile.ZipFile, say: Callable[[str], object]) -> int:
    entries = [each for each in archive.infolist() if each.filename.startswith(f"{FILES}/")]
    with files.scratch(settings.HOME, "restore") as folder:
        for entry in entries:
            say(entry.filename)
            archive.extract(entry, folder)  # which keeps any name within the folder, and makes no links
        for unit in storage.units(folder / FILES):
            storage.put(unit, settings.HOME / unit.relative_to(folder / FILES))
    return len(entries)


def _put_rows(archive: zipfile.ZipFile, about: dict[str, Any], say: Callable[[str], object]) -> None:
    executor, applied = MigrationExecutor(connection), set(map(tuple, about["migrations"]))
    whole = executor.migration_plan(executor.loader.graph.leaf_nodes(), clean_start=True)
    later = [(each, True) for each, _ in reversed(whole) if (each.app_label, each.name) not in applied]
    then = tables.kept(executor.migrate([], later).apps)
    try:
        with transaction.atomic():  # foreign keys are checked as it ends
            names = [each._meta.db_table for each in then]
            for statement in connection.ops.sql_flush(no_style(), names, allow_cascade=True):
                sql.execute(statement)
            for table in then:
                say(name := table._meta.db_table)
                with archive.open(f"{TABLES}/{name}.jsonl") as file:
                    lines = io.BufferedReader(cast(Any, file))  # zipfile's own readline is slow
                    count = tables.load(table, about["tables"][name]["columns"], lines)
                if count != about["tables"][name]["rows"]:
                    raise zipfile.BadZipFile(f"rows of {name} are missing")
            for statement in connection.ops.sequence_reset_sql(no_style(), then):
                sql.execute(statement)
    finally:
        migrate()
    if connection.vendor == "postgresql":
        sql.execute("ANALYZE")


def restore(source: Path, say: Callable[[str], object]) -> dict[str, Any]:
    _check_empty()
    try:
        with zipfile.ZipFile(source) as archive:
            about = orjson.loads(archive.read(MANIFEST))
            known = MigrationExecutor(connection).loader.graph.nodes
            if about["format_version"] > FORMAT_VERSION or any(tuple(x) not in known for x in about["migrations"]):
                raise Refused("This backup was made by a later version of Rankloop; upgrade to restore it.")
            count = _put_files(archive, say)
            _put_rows(archive, about, say)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, orjson.JSONDecodeError) as error:
        raise Refused(f"{source.name} is not a whole backup of Rankloop ({error}); nothing was restored.") from None
    return {"made_at": about["made_at"], "rows": sum(x["rows"] for x in about["tables"].values()), "files": count}
