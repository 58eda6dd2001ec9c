import uuid
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.db import models
from django.db.models.functions import Now
from django.utils import timezone

from rankloop.errors import Refused

LOG_TAIL = 64 * 1024


class State(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


PUBLIC_FIELDS = ["id", "kind", "title", "state", "message", "done", "total", "seconds_left", "result", "error"]
PUBLIC_FIELDS += ["created_at", "started_at", "finished_at"]
ACTIVE = (State.QUEUED, State.RUNNING)
STOPPED = (State.FAILED, State.CANCELLED)


class Job(models.Model):
    key = models.UUIDField(default=uuid.uuid4)  # names its folder, which then no other database's job can share
    kind = models.CharField(max_length=20)
    queue = models.CharField(max_length=20)
    title = models.TextField()
    scope = models.CharField(max_length=50, db_index=True)  # the slug of the project whose members may see it
    params = models.JSONField(default=dict)
    after = models.ManyToManyField("self", symmetrical=False, related_name="+")
    leader = models.ForeignKey("self", models.CASCADE, null=True, related_name="+")  # see followers.py
    leader_attempt = models.PositiveIntegerField(null=True)

    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    cancelling = models.BooleanField(default=False)
    attempt = models.PositiveIntegerField(default=0)
    crashes = models.PositiveIntegerField(default=0)
    slot = models.TextField(blank=True)  # where the attempt runs

    message = models.TextField(blank=True)
    done = models.BigIntegerField(default=0)
    total = models.BigIntegerField(default=0)
    seconds_left = models.FloatField(null=True)
    result = models.JSONField(null=True)
    error = models.TextField(blank=True)

    created_at = models.DateTimeField(default=timezone.now)
    not_before = models.DateTimeField(null=True)
    published_at = models.DateTimeField(null=True)
    started_at = models.DateTimeField(null=True)
    heartbeat_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    announced = models.BooleanField(default=False)  # whether webhooks have been told that it finished

    class Meta:
        indexes = [models.Index(fields=["id"], condition=models.Q(announced=False), name="unannounced_jobs")]

    @property
    def active(self) -> bool:
        return self.state in ACTIVE

    @property
    def resumable(self) -> bool:
        return self.state in STOPPED

    @property
    def folder(self) -> Path:
        return settings.HOME / "jobs" / self.key.hex

    @property
    def log_path(self) -> Path:
        return self.folder / "log.txt"

    def attempt_folder(self, number: int) -> Path:
        return self.folder / f"attempt-{number}"

    def attempt_folders(self) -> list[Path]:
        """Newest first."""
        return [self.attempt_folder(number) for number in range(self.attempt, 0, -1)]

    def log(self) -> str:
        """The end of the log."""
        from rankloop import storage  # which imports this module

        try:
            with storage.read(self.log_path, LOG_TAIL) as file:
                return file.read().decode(errors="replace")
        except FileNotFoundError:
            return ""
        except Refused as error:
            return str(error)

    def as_json(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in PUBLIC_FIELDS}


class Worker(models.Model):
    """A process that takes jobs. It reports for as long as it lives, and takes its row with it if it stops in order."""

    host = models.TextField()
    pid = models.PositiveIntegerField()
    devices = models.TextField(blank=True)  # its CUDA_VISIBLE_DEVICES
    place = models.TextField(default="")  # how the names of its slots begin
    queues = models.JSONField()
    started_at = models.DateTimeField(db_default=Now())
    seen_at = models.DateTimeField(db_default=Now())

    @classmethod
    def alive(cls) -> "models.QuerySet[Worker]":
        return cls.objects.filter(seen_at__gte=Now() - timedelta(seconds=settings.JOB_STALE_SECONDS))


class Part(models.Model):
    """A range of a job's items that one process has taken; see sharing.py."""

    job = models.ForeignKey(Job, models.CASCADE, related_name="parts")
    attempt = models.PositiveIntegerField()
    start = models.PositiveIntegerField()
    end = models.PositiveIntegerField()
    done = models.BooleanField(default=False)
    made = models.TextField(blank=True)  # a follower's file, until the leader has taken it


class Stored(models.Model):
    """A file or a folder in the bucket; see rankloop.storage."""

    key = models.UUIDField(default=uuid.uuid4)
    name = models.TextField(null=True, unique=True)  # noqa: DJ001  (its path in the home, once it is published)
    sizes = models.JSONField()
    stored_at = models.DateTimeField(db_default=Now())
    dropped = models.BooleanField(default=False)
