"""Two uses of a reward model on a project: putting its doubts first in the queue, and finding rankings to review."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from labeling import judging, snapshots, task_rows
from labeling.exporting.records import frozen_rows
from labeling.models import Project, Ranking, Split, Task
from labeling.models.labels import COUNTED
from labeling.models.tasks import FREE
from rankloop import doubt, sql, storage
from rankloop.catalog import services as catalog
from rankloop.catalog.models import Kind
from rankloop.chunks import chunks
from rankloop.errors import Refused
from rankloop.jobs import services as jobs
from rankloop.jobs.attempt import Attempt
from rankloop.jobs.models import Job
from rankloop.ml.options import Options, option
from training import lineage
from training.models import Run


@dataclass(frozen=True)
class OrderOptions(Options):
    count: int = option(200, "Tasks to put at the front of the queue.", low=1, high=10_000)
    among: int = option(2000, "Waiting training tasks to score, drawn at random.", low=1)
    random_share: float = option(doubt.RANDOM_SHARE, "This share of them is drawn at random, from all splits.", high=1)
    seed: int = option(0, "Decides every random choice.", high=2**32)


@dataclass(frozen=True)
class AuditOptions(Options):
    confidence: float = option(
        0.9, "How sure the model must be that a ranking's best is worse than its worst.", low=0.5, high=1
    )
    limit: int = option(5000, "The newest rankings to check.", low=1)


def _with_a_reward_model(
    kind: str, project: Project, model: str, settings: Mapping[str, object], scopes: catalog.Scopes
) -> Job:
    (title, options, _), found = KINDS[kind], catalog.resolve(model, scopes, Kind.REWARD)
    params = {"name": found.name, "reward_model": found.location, "options": options.parse(settings).as_dict()}
    return jobs.enqueue(kind, f"{title} with {found.name}", project.slug, params, filter(None, [found.job]))


class Assistant(NamedTuple):
    title: str
    options: type[Options]
    start: Callable[..., Job]


KINDS = {
    "order": Assistant("Order the queue", OrderOptions, partial(_with_a_reward_model, "order")),
    "audit": Assistant("Check rankings", AuditOptions, partial(_with_a_reward_model, "audit")),
    "judge": Assistant("Model judge", judging.JudgeOptions, judging.start),
}


def start(project: Project, kind: str, model: str, settings: Mapping[str, object], scopes: catalog.Scopes) -> Job:
    return KINDS[kind].start(project, model, settings, scopes)


def scores(attempt: Attempt, location: str, rows: Iterable[dict[str, Any]]) -> dict[Any, list[float]]:
    """By the rows' ids. Those that are too long for the reward model are missing."""
    if not (ids := task_rows.write(attempt.folder / "rows.jsonl", rows)):
        return {}
    spec = {"reward_model": storage.local(location), "rows": "rows.jsonl", "count": len(ids)}
    found = attempt.supervise("rankloop.ml.rewarding:score_file", spec, lambda _: None)
    return {key: own for key, own in zip(ids, found, strict=True) if own}


def order(attempt: Attempt) -> dict[str, int]:
    """A validation or test task is never chosen by doubt, so the figures measured on those stay unbiased."""
    project, options = Project.objects.get(slug=attempt.job.scope), OrderOptions.parse(attempt.job.params["options"])
    ordinary = project.tasks.filter(kind=Task.Kind.RANK, study=None)
    free = dict(ordinary.filter(FREE).order_by("id").values_list("id", "prompt__split"))
    training = doubt.choose(
        [pk for pk, split in free.items() if split == Split.TRAIN], {}, options.among, 1, options.seed
    )
    found = scores(attempt, attempt.job.params["reward_model"], task_rows.rows(training))
    doubts = {pk: doubt.doubt(own) for pk, own in found.items()}
    chosen = doubt.choose(list(free), doubts, options.count, options.random_share, options.seed)
    with attempt.transaction():
        ordinary.filter(priority__isnull=False).update(priority=None)
        sql.update(Task, "priority", {pk: place for place, pk in enumerate(chosen, 1)})
    return {"scored": len(found), "put_first": len(chosen)}


def _trained_on(project: Project, name: str) -> set[int]:
    """The prompts whose labels the model, or one that it was made from, has learned."""
    run = Run.objects.filter(checkpoint__name=name).first()
    uids: set[str] = set()
    for snapshot in {each.snapshot for each in ([*lineage.ancestors(run), run] if run else [])}:
        if snapshot.discarded:
            raise Refused(f"The snapshot {snapshot.name} was discarded, so what {name} has seen is not known.")
        uids |= {row["prompt_id"][3:] for row in frozen_rows(snapshot, Split.TRAIN) if row["rankings"]}
    return set(snapshots.prompt_ids(project, uids).values())


def audit(attempt: Attempt) -> dict[str, int]:
    project, params = Project.objects.get(slug=attempt.job.scope), attempt.job.params
    options, seen = AuditOptions.parse(params["options"]), _trained_on(project, params["name"])
    current = project.rankings.filter(COUNTED, task__gold__isnull=True)
    # Rejecting what a model disagrees with would bend a study towards that model.
    current = current.filter(task__study=None, contradiction=None).order_by("-id")
    rows = (row for row in current.values_list("id", "task", "ranks", "task__prompt").iterator() if row[3] not in seen)
    rankings = next(chunks(rows, options.limit), [])
    rows.close()
    found = scores(attempt, params["reward_model"], task_rows.rows(list(dict.fromkeys(row[1] for row in rankings))))
    sure = {pk: doubt.contradiction(found[task], ranks) for pk, task, ranks, _ in rankings if task in found}
    flagged = {pk: value for pk, value in sure.items() if value >= options.confidence}
    with attempt.transaction():
        sql.update(Ranking, "contradiction", flagged)
    return {"checked": len(sure), "sent_to_review": len(flagged)}
