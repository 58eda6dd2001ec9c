"""Labelers in an export are labeler-1, labeler-2 and so on, in the order in which the project first met them.

A number, unlike a hash, cannot be traced back by trying names, and is the same whenever the same data is imported.
"""

from labeling.formats.records import Record, content_id
from labeling.models import Project, Status
from rankloop.errors import Refused

AUTHORED = "labeler"  # the source of prompts whose user ID is a labeler's name


class Pseudonyms:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.by_name: dict[str, str] = {}

    def _load(self) -> None:
        names = self.project.labelers.values_list("name", "number")
        self.by_name |= {name: f"labeler-{number}" for name, number in names}

    def of(self, name: str) -> str:
        if name not in self.by_name:
            self._load()
        return self.by_name.setdefault(name, name)

    def lookup(self, given: str, real: bool) -> str:
        """A labeler given by name or by pseudonym, as the export will call them."""
        self._load()
        name = given if given in self.by_name else self.name_behind(given)
        if not name:
            raise Refused(f"The project has no labeler {given[:80]!r}.")
        return name if real else self.by_name[name]

    def name_behind(self, pseudonym: str) -> str:
        if not self.by_name:
            self._load()
        return next((name for name, own in self.by_name.items() if own == pseudonym), "")

    def apply(self, record: Record) -> None:
        for label in (*record.rankings, *record.demonstrations):
            label.labeler = label.labeler if label.status == Status.JUDGE else self.of(label.labeler)
        if record.source == AUTHORED:
            set_user(record, self.of(record.user_id))


def set_user(record: Record, user_id: str) -> None:
    record.user_id, record.uid = user_id, content_id(record.messages, user_id)
