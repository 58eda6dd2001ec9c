import uuid
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import models
from django.db.models.functions import Lower
from django.utils import timezone

from rankloop import storage


class Corpus(models.Model):
    """A named set of documents. They and their passages are in the folder of its newest version."""

    name = models.CharField(max_length=100)
    key = models.UUIDField(default=uuid.uuid4)  # names its folders
    scope = models.CharField(max_length=50, blank=True)  # the slug of its project; empty for the site's admins only
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(Lower("name"), name="one_corpus_per_name")]

    @property
    def folder(self) -> Path:
        return settings.HOME / "indexes" / self.key.hex

    @property
    def upload_scope(self) -> str:
        return f"corpus.{self.key.hex}"  # no project's slug has a dot

    @property
    def current(self) -> "Version | None":
        return self.versions.order_by("number").last()

    def as_json(self) -> dict[str, Any]:
        return {"id": self.pk, "corpus": self.name} | (version.as_json() if (version := self.current) else {})


class Version(models.Model):
    """Its row is written after its folder is complete, and that is the switch. An old row outlasts its folder."""

    corpus = models.ForeignKey(Corpus, models.CASCADE, related_name="versions")
    number = models.PositiveIntegerField()
    options = models.JSONField()
    # The names and locations of the passage and the query encoder.
    encoders = models.JSONField(null=True)
    facts = models.JSONField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["corpus", "number"], name="one_version_per_number")]

    @property
    def name(self) -> str:
        return f"{self.corpus.name}@{self.number}"

    @property
    def path(self) -> Path:
        return self.corpus.folder / str(self.number)

    @property
    def locations(self) -> dict[str, str]:
        return {side: own["location"] for side, own in (self.encoders or {}).items()}

    def local_encoders(self) -> dict[str, str]:
        return {side: storage.local(location) for side, location in self.locations.items()}

    def as_json(self) -> dict[str, Any]:
        names = {f"{side}_encoder": own["name"] for side, own in (self.encoders or {}).items()}
        facts = {name: self.facts.get(name) for name in ("documents", "passages", "recall")}
        return {"corpus": self.corpus.name, "version": self.number, **facts, "settings": self.options, **names}
