"""A checkpoint's folder as a zip file, streamed."""

import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from django.http import Http404, StreamingHttpResponse
from django.utils.http import content_disposition_header

from rankloop import storage
from rankloop.catalog.models import Checkpoint

BLOCK_BYTES = 2**20


class _Written(list[bytes]):
    def write(self, data: bytes) -> int:
        self.append(data)
        return len(data)

    def flush(self) -> None:
        pass

    def take(self) -> bytes:
        data, self[:] = b"".join(self), []
        return data


def _blocks(folder: Path, name: str) -> Iterator[bytes]:
    written = _Written()
    with zipfile.ZipFile(cast(Any, written), "w") as archive:
        for part, size in storage.sizes(folder).items():
            entry = zipfile.ZipInfo(f"{name}/{part}", time.localtime()[:6])
            entry.file_size, entry.external_attr = size, 0o644 << 16  # by its size, it gets the 64-bit fields
            with storage.read(folder / part) as source, archive.open(entry, "w") as target:
                while block := source.read(BLOCK_BYTES):
                    target.write(block)
                    yield written.take()
    yield written.take()


def response(checkpoint: Checkpoint) -> StreamingHttpResponse:
    if not checkpoint.ready or not storage.sizes(checkpoint.path):
        raise Http404("The run has no checkpoint yet.")
    headers = {"Content-Disposition": content_disposition_header(True, f"{checkpoint.name}.zip")}
    return StreamingHttpResponse(_blocks(checkpoint.path, checkpoint.name), "application/zip", headers=headers)
