"""Creating a project and changing its rules."""

from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Case, F, Value, When
from django.db.models.lookups import LessThan
from django.utils.text import slugify

from labeling import splits
from labeling.duplicates import fingerprint
from labeling.models import Guidelines, Project, Prompt, Task
from rankloop import sql
from rankloop.errors import Refused

SCATTER = 37  # shares no factor with 100, so any hundred prompts in a row hold exactly the overlap share


def slug_of(name: str) -> str:
    return slugify(name)[:50]


def find(name: str) -> Project:
    if project := Project.objects.filter(slug=slug_of(name)).first():
        return project
    known = ", ".join(Project.objects.order_by("slug").values_list("slug", flat=True)[:20])
    raise Refused(f"There is no project {name!r}; " + (f"there are: {known}." if known else "`import` creates one."))


def _check(project: Project) -> None:
    try:
        project.full_clean(exclude=["questions"])
    except ValidationError as error:
        field, problems = next(iter(error.message_dict.items()))
        raise Refused(problems[0] if field == "__all__" else f"{field}: {problems[0]}") from None


def create(name: str, slug: str = "", **fields: Any) -> Project:
    project = Project(name=name, slug=slug_of(slug or name), **fields)
    if not project.slug:
        raise Refused("A project's short name needs a Latin letter or a digit.")
    _check(project)
    project.save()
    return project


def find_or_create(name: str) -> tuple[Project, bool]:
    project = Project.objects.filter(slug=slug_of(name)).first()
    return (project, False) if project else (create(name), True)


def labelers_wanted(project: Project, prompt: int) -> int:
    return project.labelers_per_task if prompt * SCATTER % 100 < project.overlap_share else 1


@transaction.atomic
def change(project: Project, **fields: Any) -> None:
    """Change settings, and bring what follows from them up to date."""
    project.lock()
    changed = {name for name, value in fields.items() if getattr(project, name) != value}
    new_shares = changed & {"validation_share", "test_share"}
    if new_shares and project.snapshots.exists():
        raise Refused("The split's shares are locked since the first snapshot: models have been trained on them.")
    for name in changed:
        setattr(project, name, fields[name])
    _check(project)
    project.save(update_fields=changed)
    if new_shares:
        for split, points in splits.bounds(project.validation_share, project.test_share).items():
            moved = project.prompts.filter(split_point__gte=points.start, split_point__lt=points.stop)
            moved.exclude(split=split).update(split=split)
    if changed & {"labelers_per_task", "overlap_share"}:
        overlaps = LessThan(F("prompt_id") * SCATTER % 100, project.overlap_share)
        wanted = Case(When(overlaps, then=Value(project.labelers_per_task)), default=Value(1))
        project.tasks.filter(kind=Task.Kind.RANK, study=None, done__lt=F("wanted")).update(wanted=wanted)
    if "duplicate_prefix" in changed:
        for rows in sql.in_batches(project.prompts.values_list("id", "messages", "bucket"), 2000):
            moved_to = ((pk, old, fingerprint(messages, project.duplicate_prefix)[0]) for pk, messages, old in rows)
            sql.update(Prompt, "bucket", {pk: new for pk, old, new in moved_to if new != old})


def guidelines(project: Project) -> Guidelines | None:
    return project.guidelines.filter(version=project.guidelines_version).first()


@transaction.atomic
def set_guidelines(project: Project, text: str) -> None:
    """Labels record the version that they were made under, so a change is a new version."""
    project.lock()
    current = guidelines(project)
    if text != (current.text if current else ""):
        project.guidelines_version += 1
        project.guidelines.create(version=project.guidelines_version, text=text)
        project.save(update_fields=["guidelines_version"])
