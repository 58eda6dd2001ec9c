"""Making a backup while people work."""

import os
import shutil
import time
import zipfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any

import orjson
from django.apps import apps
from django.conf import settings
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from rankloop import files, sql, storage
from rankloop.backup import FILES, FORMAT_VERSION, MANIFEST, TABLES, tables
from rankloop.catalog.models import Checkpoint
from rankloop.catalog.services import ADDED
from rankloop.jobs.models import Stored
from rankloop.storage import bucket

Sources = dict[str, Callable[[], IO[bytes]]]
DENSE = (".safetensors", ".npy")  # numbers, which do not get smaller


def _linked(folder: Path) -> Sources:
    """Second names for the home's files, which keep them as they are whatever is replaced or deleted."""
    found: Sources = {}
    folder.mkdir()
    for unit in storage.units(settings.HOME):
        for part in storage.sizes(unit):
            with suppress(FileNotFoundError):  # a run has just replaced its saved state
                os.link(unit / part, link := folder / str(len(found)))
                found[storage.name_of(unit / part)] = partial(storage.read, link)
    return found


def _in_bucket() -> Sources:
    return {
        str(Path(str(row.name), part)): partial(bucket.read, row.key, part)
        for row in Stored.objects.exclude(name=None)
        for part in row.sizes
    }


def _write_tables(archive: zipfile.ZipFile, say: Callable[[str], object]) -> dict[str, Any]:
    found = {}
    for table in tables.kept(apps):
        say(name := table._meta.db_table)
        count = 0
        with archive.open(f"{TABLES}/{name}.jsonl", "w", force_zip64=True) as file:
            for lines in tables.dump(table):
                file.write(b"".join(lines))
                count += len(lines)
        found[name] = {"columns": tables.columns(table), "rows": count}
    return found


def write(target: Path, say: Callable[[str], object]) -> dict[str, Any]:
    """It holds the install as it was at one moment. The file is whole or absent, and only its owner can read it."""
    with ExitStack() as stack:
        (temporary := stack.enter_context(files.writing(target))).touch(mode=0o600)
        archive = stack.enter_context(zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=1))
        links = stack.enter_context(files.scratch(settings.HOME, "backup"))
        # Nothing is deleted until it has a second name or, from the bucket, has been copied.
        (held := stack.enter_context(ExitStack())).enter_context(sql.alone(storage.DELETING))
        with tables.one_moment():
            about = {"format_version": FORMAT_VERSION, "rankloop": version("rankloop"), "made_at": timezone.now()}
            migrations = sorted(MigrationRecorder(connection).applied_migrations())
            sources = _in_bucket() if settings.STORAGE_URL else _linked(links)
            if not settings.STORAGE_URL:
                held.close()
            added = Checkpoint.objects.filter(job=None, server__isnull=True).exclude(folder__startswith=ADDED)
            outside = [str(each.path) for each in added]
            written = _write_tables(archive, say)
        for name, source in sources.items():
            say(name)
            entry = zipfile.ZipInfo(f"{FILES}/{name}", time.localtime()[:6]) if name.endswith(DENSE) else None
            with source() as original, archive.open(entry or f"{FILES}/{name}", "w", force_zip64=True) as file:
                shutil.copyfileobj(original, file, 2**20)
        archive.writestr(MANIFEST, orjson.dumps(about | {"migrations": migrations, "tables": written}))
    counts = {"rows": sum(each["rows"] for each in written.values()), "files": len(sources)}
    return {"path": str(target), "bytes": target.stat().st_size, **counts, "folders_left_out": outside}
