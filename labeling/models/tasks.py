from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from labeling.models.projects import Labeler, Project
from labeling.models.prompts import Prompt
from rankloop.jobs.models import Job
from rankloop.sql import JSONField

# Tasks that want another labeler. It compares columns only, so that SQLite matches it to the index without its values.
FREE = Q(queued=True, taken__lt=F("wanted"))


class Study(models.Model):
    """Its job writes the answers. In each of its tasks, the first candidate is that of `a`."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="studies")
    job = models.OneToOneField(Job, models.PROTECT, related_name="+")
    a = models.TextField()
    b = models.TextField()
    labelers = models.PositiveIntegerField()
    criteria = models.BooleanField()


class Task(models.Model):
    class Kind(models.TextChoices):
        RANK = "rank"
        WRITE = "write"

    project = models.ForeignKey(Project, models.CASCADE, related_name="tasks")
    prompt = models.ForeignKey(Prompt, models.CASCADE, related_name="tasks")
    kind = models.CharField(max_length=5, choices=Kind, default=Kind.RANK)
    candidate_ids = JSONField(default=list)
    recipe = models.CharField(max_length=32, blank=True)  # the models and seed that generated it, hashed

    queued = models.BooleanField(default=True)  # not while it is gold, or its prompt is held back or reported
    wanted = models.PositiveIntegerField(default=1)
    # Counted here, under the row's lock: a COUNT over assignments lets PostgreSQL lease a task twice.
    taken = models.PositiveIntegerField(default=0)  # leases and labels
    done = models.PositiveIntegerField(default=0)  # labels

    study = models.ForeignKey(Study, models.CASCADE, null=True, related_name="tasks")
    priority = models.PositiveIntegerField(null=True)  # tasks that have one come first, the lowest ahead

    gold = JSONField(null=True)  # the right ranks
    disagreement = models.FloatField(null=True)  # set while it waits for review

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["prompt", "recipe"], condition=~Q(recipe=""), name="one_task_per_recipe"),
            models.CheckConstraint(condition=Q(done__lte=F("taken")), name="labels_are_taken"),
        ]
        indexes = [
            models.Index(fields=["project", "kind", "id"], condition=FREE, name="free_tasks"),
            models.Index(
                fields=["project", "kind", "priority", "id"],
                condition=FREE & Q(priority__isnull=False),
                name="first_tasks",
            ),
            models.Index(fields=["project", "id"], condition=Q(gold__isnull=False), name="gold_tasks"),
            models.Index(
                fields=["project", "disagreement", "id"],
                condition=Q(disagreement__isnull=False),
                name="tasks_in_review",
            ),
        ]


class Assignment(models.Model):
    class State(models.TextChoices):
        LEASED = "leased"
        EXPIRED = "expired"
        SKIPPED = "skipped"
        DONE = "done"
        REJECTED = "rejected"
        EXCLUDED = "excluded"

    task = models.ForeignKey(Task, models.CASCADE, related_name="assignments", db_index=False)
    labeler = models.ForeignKey(Labeler, models.CASCADE, related_name="assignments", db_index=False)
    state = models.CharField(max_length=10, choices=State, default=State.LEASED)
    # In display order: [the id that the labeler sees, the candidate's place in the task]. Real ids tell models apart.
    shown = JSONField(default=list)
    draft = JSONField(null=True)
    skip_reason = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["task", "labeler"], name="one_assignment_per_labeler"),
            models.CheckConstraint(
                condition=Q(state="leased", expires_at__isnull=False) | (~Q(state="leased") & Q(expires_at=None)),
                name="only_leases_expire",
            ),
        ]
        indexes = [
            models.Index(fields=["labeler", "state", "id"]),
            models.Index(fields=["expires_at"], condition=Q(expires_at__isnull=False), name="leases"),
        ]
