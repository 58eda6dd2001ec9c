from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import models
from django.dispatch import receiver
from django.utils import timezone

from labeling.models import Project, Snapshot
from labeling.signals import erasing
from rankloop.catalog.models import Checkpoint
from rankloop.jobs.models import Job
from training.figures import Figure, of_result


class PretrainText(models.Model):
    """A file of plain text to mix into training, stored as UTF-8 under its hash."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    name = models.TextField()
    sha256 = models.CharField(max_length=64)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "sha256"], name="one_text_per_hash")]

    @property
    def path(self) -> Path:
        return settings.HOME / "texts" / f"{self.sha256}.txt"


class Run(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    method = models.CharField(max_length=10)
    options = models.JSONField()
    model = models.TextField()
    reward_model = models.TextField(blank=True)
    guard = models.TextField(blank=True)  # a second reward model, which is not optimised against
    corpus = models.TextField(blank=True)  # its name
    pretrain_text = models.ForeignKey(PretrainText, models.PROTECT, null=True, related_name="+")
    snapshot = models.ForeignKey(Snapshot, models.PROTECT, related_name="+")
    checkpoint = models.OneToOneField(Checkpoint, models.CASCADE, related_name="+")
    job = models.OneToOneField(Job, models.CASCADE, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    counts = models.JSONField(default=dict)  # the data that it uses and leaves out
    result = models.JSONField(null=True)

    @property
    def name(self) -> str:
        return self.checkpoint.name

    @property
    def title(self) -> str:
        from training.algorithms.config import METHODS  # slow to import, and every command loads the models

        return "PPO" if self.method == "ppo" and not self.pretrain_text_id else METHODS[self.method].title

    @property
    def figures(self) -> list[Figure]:
        return of_result(self.result) if self.result else []

    def warnings(self) -> list[str]:
        notes = []
        if self.counts.get("validation") == 0:
            notes.append("The validation split has no data for this method, so there are no validation figures.")
        if too_long := self.counts.get("too_long"):
            notes.append(
                f"{too_long:,} prompts were left out: too long for max_length, or refused by the chat template."
            )
        if self.guard and self.counts.get("validation") == 0:
            notes.append("The guard has no validation prompts to watch.")
        if self.result and self.result.get("ended"):
            notes.append(f"{self.result['ended']} The weights of step {self.result['metrics']['kept_step']} are kept.")
        if unmatched := self.counts.get("no_positive"):
            notes.append(f"{unmatched:,} prompts were left out: no passage is known to answer them.")
        if self.counts.get("held_out_pairs") == 0:
            notes.append("The held-out labelers ranked only prompts that were trained on, so they give no figure.")
        if self.method == "ppo" and not self.pretrain_text_id:
            notes.append("No pretraining text was given, so this is plain PPO.")
        return notes

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.pk,
            "name": self.name,
            "method": self.method,
            "state": self.job.state,
            "error": self.job.error,
            "job": self.job_id,
            "model": self.model,
            "reward_model": self.reward_model or None,
            "guard": self.guard or None,
            "corpus": self.corpus or None,
            "snapshot": self.snapshot.sha256 or None,
            "settings": self.options,
            "counts": self.counts,
            "warnings": self.warnings(),
            **(self.result or {}),
        }


class Point(models.Model):
    """What a run measured at one step."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="points")
    step = models.PositiveIntegerField()
    values = models.JSONField()
    samples = models.JSONField(null=True)  # set for a validation


class Round(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    number = models.PositiveIntegerField()
    base = models.TextField()  # the model that its SFT starts from
    old = models.TextField()  # the policy that its new one is set against
    policy = models.ForeignKey(Run, models.CASCADE, related_name="+")
    jobs = models.ManyToManyField(Job, related_name="+")  # its steps, in the order of their ids

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "number"], name="one_round_per_number")]


def runs_of(project: Project) -> models.QuerySet[Run]:
    return Run.objects.filter(project=project).select_related("job", "checkpoint", "snapshot").order_by("-id")


@receiver(erasing)
def forget_samples(project: Project, turns: set[str], **_: object) -> None:
    """Sample outputs quote validation prompts."""
    for point in Point.objects.filter(run__project=project, samples__isnull=False):
        if (kept := [each for each in point.samples or [] if each["prompt"] not in turns]) != point.samples:
            Point.objects.filter(pk=point.pk).update(samples=kept)
