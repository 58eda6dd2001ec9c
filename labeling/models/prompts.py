from django.db import models
from django.db.models import Q
from django.utils import timezone

from labeling.models.projects import Labeler, Project
from rankloop.sql import JSONField


class Split(models.TextChoices):
    TRAIN = "train"
    VALIDATION = "validation"
    TEST = "test"


class HeldBack(models.TextChoices):
    DUPLICATE = "duplicate", "duplicate"
    CAP = "cap", "over its user's cap"
    UNSCREENED = "unscreened", "import not finished"


ADMITTED = Q(held_back="", report="")  # to labeling
HELD = Q(held_back__gt="")  # a query must say it in these terms to get its index


class Prompt(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="prompts", db_index=False)
    uid = models.CharField(max_length=32)  # a hash of messages and user ID
    messages = JSONField()
    # Its one numbered list of passages, copied whole. It only ever grows, so a citation never changes its meaning.
    evidence = JSONField(default=list)
    user_id = models.CharField(max_length=200, blank=True)  # who submitted it, not who labels it
    source = models.CharField(max_length=200, blank=True)
    extra = JSONField(default=dict)  # fields of the imported row that mean nothing to us
    created_at = models.DateTimeField(default=timezone.now)

    split = models.CharField(max_length=10, choices=Split)
    split_point = models.PositiveSmallIntegerField(null=True)  # the hash that decided it; null if a file did

    # For finding duplicates; see labeling.duplicates.
    text = models.TextField()
    bucket = models.BigIntegerField()
    held_back = models.CharField(max_length=10, choices=HeldBack, blank=True)
    duplicate_of = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")
    released = models.BooleanField(default=False)

    report = models.TextField(blank=True)  # why it was reported; it is then neither labelled nor trained on
    reported_by = models.ForeignKey(Labeler, models.SET_NULL, null=True, related_name="+", db_index=False)
    sensitive = models.CharField(max_length=30, blank=True)  # what it looks like it holds
    in_review = models.BooleanField(default=False)
    unanswered = models.BooleanField(default=True)  # it has no demonstration and no task to write one

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "uid"], name="one_prompt_per_uid")]
        indexes = [
            models.Index(fields=["project", "id"]),
            models.Index(fields=["project", "bucket"]),
            models.Index(fields=["project", "user_id"]),
            # With the columns that prompts are counted by, since the rows are wide.
            models.Index(fields=["project", "split", "id", "held_back", "source"], name="prompts_of_a_split"),
            models.Index(fields=["project", "id"], condition=HELD, name="held_back_prompts"),
            models.Index(fields=["project", "id"], condition=Q(unanswered=True), name="unanswered_prompts"),
            models.Index(fields=["project", "id"], condition=Q(in_review=True), name="prompts_in_review"),
        ]

    @property
    def last_turn(self) -> str:
        return self.messages[-1]["content"]


class Candidate(models.Model):
    """Never changed once stored."""

    prompt = models.ForeignKey(Prompt, models.CASCADE, related_name="candidates")
    text = models.TextField(blank=True)
    model = models.TextField(blank=True)
    sampling = JSONField(null=True)
    seed = models.BigIntegerField(null=True)
    finish_reason = models.TextField(blank=True)
    extra = JSONField(default=dict)
    passages = JSONField(null=True)  # the numbers, in the prompt's evidence, of those that it was shown
    corpus_version = models.TextField(blank=True)
