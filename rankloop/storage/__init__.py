"""The files that every host needs: uploads, snapshots, texts, checkpoints, indexes, and jobs' logs and saved states.

Each has its path in the home. Without RANKLOOP_STORAGE_URL that is all there is. With it, the home only holds copies:
the bytes are in a bucket under a random key, and a `Stored` row gives them their name. So they appear in one
transaction with whatever else says that they exist, and a worker that has been replaced overwrites nothing.
"""

import shutil
import tempfile
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeVar

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from rankloop import files, sql
from rankloop.errors import Refused, Unreachable
from rankloop.jobs.models import Job, State, Stored
from rankloop.storage import bucket, copies

Location = TypeVar("Location", str, str | None)
DELETING = "deleting"  # the lock by which a backup keeps files from going
RESUMED_FROM = (".safetensors", ".json")  # of an attempt's files
UNITS = ["snapshots/*", "texts/*", "checkpoints/*", "indexes/*/*", "uploads/*/*", "jobs/*/*.*"]
UNITS += [f"jobs/*/attempt-*/*{suffix}" for suffix in RESUMED_FROM]


def units(home: Path) -> list[Path]:
    """The files and folders of a home that are each stored as one."""
    return [path for pattern in UNITS for path in sorted(home.glob(pattern)) if not path.name.startswith(".")]


def name_of(path: Path) -> str:
    return path.relative_to(settings.HOME).as_posix()


def _rows(*paths: Path) -> QuerySet[Stored]:
    if not settings.STORAGE_URL:
        return Stored.objects.none()
    return Stored.objects.filter(name__in=[name_of(each) for each in paths if each.is_relative_to(settings.HOME)])


def within(path: Path) -> QuerySet[Stored]:
    """What the bucket holds at this path or below it."""
    if not settings.STORAGE_URL:
        return Stored.objects.none()
    return Stored.objects.filter(Q(name=name_of(path)) | Q(name__startswith=f"{name_of(path)}/"))


def _local_sizes(path: Path) -> dict[str, int]:
    found = [path] if path.is_file() else sorted(filter(Path.is_file, path.rglob("*")))
    return {each.relative_to(path).as_posix(): each.stat().st_size for each in found}


@dataclass(frozen=True)
class Prepared:
    source: Path
    row: Stored | None

    def publish(self, target: Path) -> None:
        """Quick enough for a transaction."""
        if target != self.source:
            files.publish(self.source, target)
        if row := self.row:
            with transaction.atomic():
                _rows(target).update(name=None, dropped=True)
                if not Stored.objects.filter(pk=row.pk, dropped=False).update(name=name_of(target), stored_at=Now()):
                    raise Unreachable("A file took over a day to store.")
                transaction.on_commit(lambda: copies.record(name_of(target), row.key))


def prepare(source: Path) -> Prepared:
    """The slow part of storing a finished file or folder. Nobody sees it until it is published."""
    files.sync(source)
    if not settings.STORAGE_URL:
        return Prepared(source, None)
    row = Stored.objects.create(sizes=_local_sizes(source))  # first, so that what a crash leaves is found
    for part in row.sizes:
        bucket.upload(source / part, row.key, part)
    return Prepared(source, row)


def put(source: Path, target: Path | None = None) -> None:
    prepare(source).publish(target or source)


def put_once(source: Path, target: Path) -> None:
    """For a file that is named by its hash."""
    if not sizes(target):
        with suppress(IntegrityError):  # another host stored it meanwhile
            put(source, target)


def fetch(path: Path) -> Path:
    """The same path, once this host has what was published there."""
    if row := _rows(path).first():
        copies.update(row)
    return path


def location_of(path: Path) -> str:
    """How the database names a folder. Within the home it starts with "./", since hosts' homes differ, and move."""
    return f"./{name_of(path)}" if path.is_relative_to(settings.HOME) else str(path)


def local(location: Location) -> Location:
    """A model's location as this host can load it. A Hub id, an address or a folder outside the home stays as it is."""
    return str(fetch(settings.HOME / location)) if location and location.startswith("./") else location


def sizes(path: Path) -> dict[str, int]:
    """Of the files of a folder by their names within it; of a file, under "."; empty if there is neither."""
    if settings.STORAGE_URL:  # a copy may have outlasted its original
        return row.sizes if (row := _rows(path).first()) else {}
    return _local_sizes(path)


def read(path: Path, last: int = 0) -> IO[bytes]:
    """One file, also of a folder, or only its last bytes. This leaves no copy."""
    if row := _rows(path, *path.parents).first():
        return bucket.read(row.key, path.relative_to(settings.HOME / str(row.name)).as_posix(), last)
    file = path.open("rb")
    file.seek(max(0, path.stat().st_size - last) if last else 0)
    return file


def children(folder: Path) -> dict[Path, float]:
    """With the time at which each was stored."""
    found = {each: each.stat().st_mtime for each in folder.glob("[!.]*")}
    return found | {settings.HOME / str(row.name): row.stored_at.timestamp() for row in within(folder)}


def remove(path: Path) -> None:
    """With all that is below it. The bucket and the other hosts follow at their next tidying."""
    within(path).update(name=None, dropped=True)

    def remove_here() -> None:
        if path.exists():
            with nullcontext() if settings.STORAGE_URL else sql.alone(DELETING):
                files.remove(path)

    transaction.on_commit(remove_here)


def check() -> str:
    """Write a file, or raise. Returns where files go."""
    with tempfile.TemporaryFile(dir=settings.HOME, buffering=0) as file:
        file.write(b"rankloop")
    home = f"{settings.HOME}, {shutil.disk_usage(settings.HOME).free / 1e9:.0f} GB free"
    if not settings.STORAGE_URL:
        return home
    bucket.check()
    return f"{settings.STORAGE_URL}, with copies in {home}"


def check_choice() -> None:
    """A process that looked in the wrong place would make backups without files, and checkpoints that nobody finds."""
    if (in_bucket := Stored.objects.exists()) and not settings.STORAGE_URL:
        raise Refused("This install keeps its files in a bucket; set RANKLOOP_STORAGE_URL here too.")
    if settings.STORAGE_URL and not in_bucket and Job.objects.filter(state=State.SUCCEEDED).exists():
        raise Refused("This install keeps its files in its home; to move them to a bucket, back it up and restore it.")
