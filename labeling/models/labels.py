import secrets

from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from labeling.formats.records import Status
from labeling.models.projects import Labeler, Project
from labeling.models.prompts import Candidate, Prompt
from labeling.models.tasks import Assignment, Task
from rankloop.sql import JSONField

STATUSES = [(each.value, each.replace("_", " ").title()) for each in Status]
COUNTED = Q(status=Status.CURRENT, labeler__excluded=False)  # the labels that are someone's vote


def new_uid() -> str:
    return secrets.token_hex(16)


class Label(models.Model):
    """An edit adds a row and supersedes the old one; only `status` ever changes."""

    uid = models.CharField(max_length=32, default=new_uid)
    assignment = models.ForeignKey(Assignment, models.CASCADE, null=True)  # null if imported
    status = models.CharField(max_length=20, choices=STATUSES, default=Status.CURRENT.value)
    seconds = models.FloatField(null=True)
    guidelines_version = models.PositiveIntegerField(null=True)
    extra = JSONField(default=dict)
    created_at = models.DateTimeField(default=timezone.now, null=True)  # null if its file gave no time

    class Meta:
        abstract = True
        constraints = [
            models.UniqueConstraint(fields=["assignment"], condition=Q(status="current"), name="one_current_%(class)s")
        ]


class Ranking(Label):
    project = models.ForeignKey(Project, models.CASCADE, related_name="rankings", db_index=False)
    task = models.ForeignKey(Task, models.CASCADE, related_name="rankings", db_index=False)
    labeler = models.ForeignKey(Labeler, models.CASCADE, related_name="rankings", db_index=False)
    # These three refer to the task's candidates by place.
    ranks = JSONField()
    ratings = JSONField(null=True)  # per candidate, its answers by question
    shown = JSONField(null=True)  # the places in display order
    all_bad = models.BooleanField(default=False)
    comment = models.TextField(blank=True)
    # How sure a reward model is that it is wrong, while it waits for review; 0 once an admin has let it stand.
    contradiction = models.FloatField(null=True)

    class Meta:
        constraints = [
            *Label.Meta.constraints,
            models.UniqueConstraint(fields=["task", "uid"], name="one_ranking_per_uid"),
        ]
        indexes = [
            models.Index(fields=["project", "id"]),
            models.Index(fields=["labeler", "created_at"]),
            models.Index(
                fields=["project", "contradiction"], condition=Q(contradiction__isnull=False), name="contradicted"
            ),
        ]


class Comparison(models.Model):
    ranking = models.ForeignKey(Ranking, models.CASCADE, related_name="comparisons", db_index=False)
    # A candidate is deleted only with its prompt, which takes these rows along by way of the ranking.
    chosen = models.ForeignKey(Candidate, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    rejected = models.ForeignKey(Candidate, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    tie = models.BooleanField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["ranking", "chosen", "rejected"], name="one_comparison_per_pair"),
            models.CheckConstraint(condition=~Q(chosen=F("rejected")), name="two_candidates"),
        ]


class Demonstration(Label):
    prompt = models.ForeignKey(Prompt, models.CASCADE, related_name="demonstrations", db_index=False)
    labeler = models.ForeignKey(Labeler, models.CASCADE, related_name="demonstrations")
    text = models.TextField()

    class Meta:
        constraints = [
            *Label.Meta.constraints,
            models.UniqueConstraint(fields=["prompt", "uid"], name="one_demonstration_per_uid"),
        ]
