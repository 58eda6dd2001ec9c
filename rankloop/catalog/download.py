"""A checkpoint's folder as a zip file, streamed."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

from django.http import Http404, StreamingHttpResponse
from django.utils.http import content_disposition_header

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
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            entry = zipfile.ZipInfo.from_file(path, f"{name}/{path.relative_to(folder)}")
            with path.open("rb") as source, archive.open(entry, "w") as target:
                while block := source.read(BLOCK_BYTES):
                    target.write(block)
                    yield written.take()
    yield written.take()


def response(checkpoint: Checkpoint) -> StreamingHttpResponse:
    if not checkpoint.ready or not checkpoint.path.is_dir():
        raise Http404("The run has no checkpoint yet.")
    headers = {"Content-Disposition": content_disposition_header(True, f"{checkpoint.name}.zip")}
    return StreamingHttpResponse(_blocks(checkpoint.path, checkpoint.name), "application/zip", headers=headers)
