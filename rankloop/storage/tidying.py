"""Deleting from the bucket, and from this host's home, what has been replaced, removed or never finished."""

import logging
import threading
import time
from datetime import timedelta
from functools import cache

from django.conf import settings
from django.db import connection
from django.db.models.functions import Now

from rankloop import files, sql, storage
from rankloop.jobs.models import ACTIVE, Job, Stored
from rankloop.storage import bucket, copies

logger = logging.getLogger(__name__)
PAUSE_SECONDS = 60
ABANDONED = timedelta(days=1)  # an upload that nobody has published by then
UNUSED_SECONDS = 30 * 24 * 3600  # a copy that nobody has asked for; it can be fetched again


def _tidy_home() -> None:
    # In this order, so that whatever is listed was there before the database was asked about it.
    held, attempts = copies.held(), list(settings.HOME.glob("jobs/*/attempt-*"))
    keys = {name: key.hex for name, key in Stored.objects.exclude(name=None).values_list("name", "key")}
    busy = tuple(storage.name_of(job.folder) for job in Job.objects.filter(state__in=ACTIVE).only("key"))
    for name, (key, used) in held.items():
        if (keys.get(name) != key or used < time.time() - UNUSED_SECONDS) and not name.startswith(busy):
            copies.drop(name, key)
    for folder in attempts:
        if not storage.name_of(folder).startswith(busy) and not storage.within(folder).exists():
            files.remove(folder)


def tidy() -> None:
    _tidy_home()
    Stored.objects.filter(name=None, stored_at__lt=Now() - ABANDONED).update(dropped=True)
    for row in Stored.objects.filter(dropped=True):
        with sql.alone(storage.DELETING):
            for part in row.sizes:
                bucket.delete(row.key, part)
        row.delete()


def _keep_tidying() -> None:
    while True:
        try:
            tidy()
        except Exception as error:  # what is left now goes the next time
            logger.warning("The storage cannot be tidied for now: %s", error)
        connection.close()
        time.sleep(PAUSE_SECONDS)


@cache
def start() -> None:
    if settings.STORAGE_URL:
        threading.Thread(target=_keep_tidying, daemon=True).start()
