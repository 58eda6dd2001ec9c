"""Tasks as a model's process reads them."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from labeling.models import Candidate, Task
from rankloop.chunks import chunks
from rankloop.text.writers import json_lines


def rows(ids: Sequence[int]) -> Iterator[dict[str, Any]]:
    """In the order given. A task that has been erased is left out."""
    for some in chunks(ids, 500):
        tasks = Task.objects.select_related("prompt").in_bulk(some)
        texts = dict(Candidate.objects.filter(prompt__tasks__in=some).values_list("id", "text"))
        for task in filter(None, map(tasks.get, some)):
            own = [texts[pk] for pk in task.candidate_ids]
            yield {"id": task.pk, "prompt": task.prompt.messages, "evidence": task.prompt.evidence, "texts": own}


def write(path: Path, found: Iterable[dict[str, Any]]) -> list[Any]:
    """Returns the rows' ids."""
    ids: list[Any] = []

    def noting() -> Iterator[dict[str, Any]]:
        for row in found:
            ids.append(row["id"])
            yield row

    with path.open("wb") as file:
        file.writelines(json_lines(noting()))
    return ids
