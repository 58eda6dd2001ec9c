"""Workbooks and Parquet, read in a process of their own: `python -P -m rankloop.text.binary KIND PATH MEMORY`.

A few kilobytes of either can stand for more than the machine's memory, which their libraries ask for before anything
can be checked. That would end the server. Here it ends a process that has a limit, and the file is refused.
"""

import io
import os
import resource
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, time
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from rankloop.errors import Refused
from rankloop.text import decoding
from rankloop.text.clean import clean, clean_text

# The limit is this much, and a multiple of the file's size up to a cap.
MEMORY, MEMORY_PER_BYTE, MAX_MEMORY = 2**31, 100, 2**33
# Both would otherwise reserve memory by the number of cores, which counts towards the limit.
ENVIRONMENT = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1"}


class Item(NamedTuple):
    line: int
    data: Any  # a sheet's row as a list, or Parquet's as an object
    sheet: str = ""  # where there are several
    share: float = 0  # of the file that has been read, where that is known


def _plain(value: Any) -> Any:
    """What JSON can hold."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, date | time):
        return value.isoformat()
    return value if isinstance(value, str | int | float | None) else str(value)


def _spreadsheet(path: str) -> Iterator[Item]:
    from python_calamine import CalamineWorkbook

    with CalamineWorkbook.from_path(path) as book:
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            for line, values in enumerate(sheet.iter_rows() if sheet.start else [], 1):
                if values.count("") < len(values):  # one stray cell far down makes a million empty rows
                    yield Item(line, values, name if len(book.sheet_names) > 1 else "")


def _parquet(path: str) -> Iterator[Item]:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
        batches, count = file.iter_batches(batch_size=100, use_threads=False), max(1, file.metadata.num_rows)
        for line, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
            yield Item(line, row, share=min(1, line / count))


KINDS = {"spreadsheet": _spreadsheet, "Parquet file": _parquet}


def read(kind: str, path: Path) -> Iterator[Item]:
    memory, size = min(MEMORY + MEMORY_PER_BYTE * path.stat().st_size, MAX_MEMORY), 0
    command = [sys.executable, "-P", "-m", __name__, kind, str(path), str(memory)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=os.environ | ENVIRONMENT, start_new_session=True
    ) as child:
        assert child.stdout
        try:
            output = io.TextIOWrapper(child.stdout, "utf-8", "replace")
            for line in (each for each in decoding.lines(output) if each.endswith("\n")):
                decoding.check_unpacked(size := size + len(line))
                if isinstance(sent := orjson.loads(line), str):
                    raise Refused(f"This is not a {kind} that can be read ({sent}).")
                yield Item(*sent)
            if child.wait():
                raise Refused(f"The {kind} is damaged, or takes over {memory / 2**30:.0f} GiB to read; save it as CSV.")
        finally:
            child.kill()


def main(kind: str, path: str, memory: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # a lower limit is set already, or macOS takes none
        resource.setrlimit(resource.RLIMIT_DATA, (int(memory), int(memory)))
    with open(1, "wb") as output:
        try:
            for line, data, sheet, share in KINDS[kind](path):
                output.write(orjson.dumps([line, clean(_plain(data)), clean_text(sheet), share]) + b"\n")
        except MemoryError:
            raise
        except Exception as error:  # the libraries' own kinds, and those of the Python values that they make
            output.write(orjson.dumps(clean_text(str(error).replace(path, "the file").strip()[:300])) + b"\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
