"""Applying the cap and the duplicate rule to a project's prompts."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from django.db import transaction
from django.db.models import Count, Q

from labeling.duplicates import Screen, Verdict, likeness
from labeling.models import HeldBack, Project, Prompt, Split, Task
from labeling.models.prompts import ADMITTED, HELD
from rankloop.chunks import chunks

CHUNK = 2000


def _buckets(project: Project, buckets: Iterable[int], column: Any) -> Iterator[tuple[dict[int, str], dict[int, Any]]]:
    """For each bucket, its prompts' texts and their values in one more column."""
    for some in chunks(buckets, CHUNK):
        found: dict[int, tuple[dict[int, str], dict[int, Any]]] = defaultdict(lambda: ({}, {}))
        for pk, bucket, text, value in project.prompts.filter(bucket__in=some).values_list(
            "id", "bucket", "text", column
        ):
            found[bucket][0][pk], found[bucket][1][pk] = text, value
        yield from found.values()


def update_queue(prompts: Collection[int]) -> None:
    """Offer these prompts' tasks, or stop offering them, as the prompts now stand."""
    tasks = Task.objects.filter(prompt__in=prompts, gold__isnull=True)
    admitted = Prompt.objects.filter(ADMITTED, pk__in=prompts).values("pk")
    tasks.filter(queued=False, prompt__in=admitted).update(queued=True)
    tasks.filter(queued=True).exclude(prompt__in=admitted).update(queued=False)


def screen(
    project: Project, after: int = 0, atomic: Callable[[], AbstractContextManager[Any]] = transaction.atomic
) -> int:
    """Queue or hold back the unscreened prompts above the id `after`, and return how many are held back.

    This runs once a whole file is stored, since only then can a template be told from a duplicate.
    """
    unscreened = project.prompts.filter(HELD, held_back=HeldBack.UNSCREENED, id__gt=after)
    new = list(unscreened.order_by("id").values_list("id", "user_id", "bucket"))
    by_rule = Q(held_back="", released=False)  # a released prompt is an exception, and holds back no other
    queued_by_user: dict[str, int] = {}
    for users in chunks({user for _, user, _ in new if user}, CHUNK):
        queued = project.prompts.filter(by_rule, user_id__in=users)
        queued_by_user.update(queued.values_list("user_id").annotate(Count("id")))
    rules = Screen(project.user_cap, project.duplicate_prefix, queued_by_user)
    for some in chunks({bucket for _, _, bucket in new}, CHUNK):
        sizes = project.prompts.filter(bucket__in=some).values_list("bucket").annotate(size=Count("id"))
        for texts, queued_by_rule in _buckets(project, [bucket for bucket, _ in sizes.filter(size__gt=1)], by_rule):
            rules.add_bucket(texts, sorted(filter(queued_by_rule.__getitem__, texts)))

    held = 0
    for prompts in chunks(new, CHUNK):
        verdicts: dict[Verdict, list[int]] = defaultdict(list)
        for pk, user, _ in prompts:
            verdicts[rules.decide(pk, user) or Verdict("")].append(pk)
        with atomic():
            for (reason, original), ids in verdicts.items():
                undecided = Prompt.objects.filter(pk__in=ids, held_back=HeldBack.UNSCREENED)
                undecided.update(held_back=reason, duplicate_of=original)
                held += len(ids) if reason else 0
            update_queue(verdicts[Verdict("")])
    return held


def release(project: Project, prompts: Iterable[int]) -> int:
    released = 0
    for some in chunks(prompts, CHUNK):
        with transaction.atomic():
            held = Prompt.objects.filter(pk__in=some, project=project).exclude(held_back="")
            ids = list(held.values_list("id", flat=True))
            released += Prompt.objects.filter(pk__in=ids).update(held_back="", released=True)
            update_queue(ids)
    return released


def duplicates_of_training(project: Project) -> set[int]:
    """Validation and test prompts that duplicate a training prompt, on which a figure would flatter the model."""
    sizes = project.prompts.values_list("bucket").annotate(size=Count("*"))
    leaked: set[int] = set()
    for texts, splits in _buckets(project, [bucket for bucket, _ in sizes.filter(size__gt=1)], "split"):
        for prompts, near in likeness(texts, project.duplicate_prefix):
            if any(splits[pk] == Split.TRAIN for alike in (prompts, *near) for pk in alike):
                leaked.update(pk for pk in prompts if splits[pk] != Split.TRAIN)
    return leaked
