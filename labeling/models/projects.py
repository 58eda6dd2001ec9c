from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from labeling.formats.records import MAX_K
from labeling.questions import default_questions
from rankloop.accounts.models import Role, Secret, User
from rankloop.jobs.models import Job


def whole(
    label: str, default: int, low: int, high: int, help_text: str = ""
) -> "models.PositiveIntegerField[Any, int]":
    limits = [MinValueValidator(low), MaxValueValidator(high)]
    return models.PositiveIntegerField(label, default=default, validators=limits, help_text=help_text)


class Project(models.Model):
    slug = models.SlugField(unique=True)
    name = models.CharField(max_length=100)
    created_at = models.DateTimeField(default=timezone.now)

    k = whole("candidates per task (K)", 4, 2, MAX_K, "For tasks generated from now on.")
    labelers_per_task = whole("labelers per task", 1, 1, 50, "A change applies to the tasks that are not finished.")
    overlap_share = whole("on this share of tasks (%)", 100, 1, 100, "The other tasks get one labeler.")
    lease_minutes = whole(
        "lease (minutes)", 15, 1, 1440, "A task is offered again after its labeler is this long idle."
    )
    questions = models.JSONField(default=default_questions)
    guidelines_version = models.PositiveIntegerField(default=0)
    collect_demonstrations = models.BooleanField("labelers may write demonstrations", default=True)
    collect_prompts = models.BooleanField("labelers may write prompts", default=True)

    gold_tasks = models.PositiveIntegerField(default=0)  # how many there are; spares a query on every lease
    qualify = models.BooleanField("new labelers start with gold tasks", default=True)
    gold_minimum = whole("judge after this many gold tasks", 5, 1, 100)
    gold_share = whole("hidden gold (% of tasks)", 5, 0, 100)
    gold_threshold = whole("pause below (% of gold pairs)", 70, 0, 100, "Guessing scores 50.")

    validation_share = whole("validation (%)", 10, 0, 100)
    test_share = whole("test (%)", 10, 0, 100)
    user_cap = whole("prompts per user ID", 200, 1, 10**9, "Further prompts of a user ID are held back.")
    duplicate_prefix = whole(
        "duplicate prefix (characters)",
        0,
        0,
        10**5,
        "Above 0, any two prompts that start alike for this long are duplicates.",
    )

    class Meta:
        constraints = [
            models.CheckConstraint(condition=Q(k__range=(2, MAX_K)), name="k_in_range"),
            models.CheckConstraint(
                condition=Q(validation_share__lte=100 - F("test_share")),
                name="shares_fit",
                violation_error_message="Validation and test together cannot take more than 100%%.",
            ),
        ]

    def lock(self) -> None:
        """Until the transaction ends, nobody else adds prompts or changes the rules. Labeling goes on."""
        self.refresh_from_db(from_queryset=Project.objects.select_for_update(no_key=True))


class Membership(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.PositiveSmallIntegerField(choices=Role)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "user"], name="one_role_per_project")]


class Invitation(Secret):
    project = models.ForeignKey(Project, models.CASCADE, related_name="invitations")
    role = models.PositiveSmallIntegerField(choices=Role)
    places = models.PositiveIntegerField()  # people who can still join with it
    expires_at = models.DateTimeField()


class Labeler(models.Model):
    """Whoever made labels in a project: the user of this name, or a name in an imported file."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="labelers")
    name = models.CharField(max_length=150)
    number = models.PositiveIntegerField()  # for its pseudonym
    excluded = models.BooleanField(default=False)
    paused = models.BooleanField(default=False)
    # Their gold tasks since `gold_since`, and the mean share of gold pairs that they got right.
    gold_since = models.DateTimeField(default=timezone.now)
    gold_done = models.PositiveIntegerField(default=0)
    gold_score = models.FloatField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "name"], name="one_labeler_per_name"),
            models.UniqueConstraint(fields=["project", "number"], name="one_labeler_per_number"),
        ]


class Guidelines(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="guidelines")
    version = models.PositiveIntegerField()
    text = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "version"], name="one_text_per_version")]


class Snapshot(models.Model):
    """What was fit to train on at one moment. Its job writes the file, which is named by its hash."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="snapshots")
    job = models.OneToOneField(Job, models.PROTECT, related_name="+")
    name = models.CharField(max_length=100)
    sha256 = models.CharField(max_length=64, blank=True)
    card = models.JSONField(default=dict)
    holds_erased = models.BooleanField(default=False)  # data of a user ID that was erased since
    judges = models.BooleanField(default=False)  # it holds the rankings of model judges too
    discarded = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_snapshot_per_name")]

    @property
    def path(self) -> Path:
        return settings.HOME / "snapshots" / f"{self.sha256}.jsonl"


class Webhook(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="webhooks")
    url = models.URLField(max_length=2000)
    added_by = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    secret = models.CharField(max_length=60)  # signing needs it as it is, so it cannot be hashed
    announced_assignment = models.BigIntegerField(default=0)  # the project has finished anew once a later one is done
    tried_at = models.DateTimeField(null=True)
    problem = models.TextField(blank=True)  # of the last try
    created_at = models.DateTimeField(default=timezone.now)


class Figures(models.Model):
    """Counts or statistics that are too heavy for a page to compute, as a job last left them."""

    project = models.ForeignKey(Project, models.CASCADE, related_name="+")
    name = models.CharField(max_length=20)
    data = models.JSONField(null=True)
    computed_at = models.DateTimeField(null=True)
    seconds = models.FloatField(default=0)
    job = models.ForeignKey(Job, models.SET_NULL, null=True, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_result_per_name")]
