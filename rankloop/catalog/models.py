from pathlib import Path

from django.conf import settings
from django.db import models
from django.db.models.functions import Lower
from django.utils import timezone

from rankloop.jobs.models import Job


class Kind(models.TextChoices):
    POLICY = "policy", "language model"
    REWARD = "reward", "reward model"
    ENCODER = "encoder", "encoder"
    SEQ2SEQ = "seq2seq", "encoder-decoder"
    REMOTE = "remote", "remote model"

    @property
    def described(self) -> str:
        return f"{'an' if self.label.startswith('e') else 'a'} {self.label}"


class Checkpoint(models.Model):
    """A Hugging Face folder with a name. A run takes its name at launch, so that later runs can build on it."""

    name = models.CharField(max_length=100)
    kind = models.CharField(max_length=10, choices=Kind)
    folder = models.TextField()  # absolute, or within the home
    server = models.JSONField(null=True)  # in place of a folder: its address, the model's name there, and limits
    scope = models.CharField(max_length=50, blank=True)  # the slug of the project it learned from; empty for anyone's
    parents = models.JSONField(default=list)  # the models that it was made from, by name
    snapshot = models.CharField(max_length=64, blank=True)  # the hash of the data that it learned from
    job = models.OneToOneField(Job, models.CASCADE, null=True, related_name="+")
    ready = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(Lower("name"), name="one_checkpoint_per_name")]

    @property
    def path(self) -> Path:
        return settings.HOME / self.folder
