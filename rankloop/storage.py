"""Files that every host needs."""

import shutil
import tempfile

from django.conf import settings


def check() -> str:
    """Write a file, or raise. Returns where files go."""
    with tempfile.TemporaryFile(dir=settings.HOME, buffering=0) as file:
        file.write(b"rankloop")
    return f"{settings.HOME}, {shutil.disk_usage(settings.HOME).free / 1e9:.0f} GB free"
