"""A blind comparison of two models by the project's labelers, on prompts of the test split."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.db import transaction

from labeling import generation
from labeling.models import Project, Ranking, Split, Study
from labeling.models.labels import COUNTED
from labeling.models.prompts import ADMITTED
from labeling.questions import STUDY_QUESTIONS
from labeling.stats import outcomes
from rankloop.catalog import services as catalog
from rankloop.errors import Refused
from rankloop.ml.options import option
from retrieval import answering
from retrieval.generators.options import AnswerOptions
from retrieval.models import Corpus


@dataclass(frozen=True)
class StudyOptions(AnswerOptions):
    temperature: float = option(0.8, "Of both models; 0 always takes the likeliest token.", high=5)
    prompts: int = option(100, "Test prompts, drawn at random.", low=1, high=100_000)
    labelers: int = option(0, "People who judge each prompt; 0 takes the project's number.", high=50)
    criteria: bool = option(True, "Labelers also rate each answer's factuality and specificity.")


def start(
    project: Project, a: str, b: str, settings: Mapping[str, object], scopes: catalog.Scopes, corpus: Corpus | None
) -> Study:
    given, names = StudyOptions.parse(settings).as_dict(), [answering.choose(name, scopes).label for name in (a, b)]
    if names[0] == names[1]:
        raise Refused("A study needs two different models.")
    if not project.prompts.filter(ADMITTED, split=Split.TEST).exists():
        raise Refused("The test split has no prompts; import some with --split test.")
    own = {"labelers": given.pop("labelers") or project.labelers_per_task, "criteria": given.pop("criteria")}
    # A second try for equal answers would hide how alike the models are.
    given |= {"limit": given.pop("prompts"), "resamples": 0}
    with transaction.atomic():
        job = generation.start(project, [a, b], 2, given, scopes, corpus)
        job.title = f"Study: {names[0]} against {names[1]}"
        job.save(update_fields=["title"])
        return project.studies.create(a=names[0], b=names[1], job=job, **own)


def close(study: Study) -> None:
    """Its tasks leave the queue. What has been judged stays."""
    if study.job.active:
        raise Refused("The study's answers are still being written; cancel its job first.")
    study.tasks.update(wanted=0)


def result(study: Study) -> dict[str, Any]:
    """A task's first candidate is A's. The shares are of the tasks that have all their judgments."""
    votes: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    counted = Ranking.objects.filter(COUNTED, task__study=study)
    for task, ranks, all_bad, ratings in counted.filter(task__prompt__report="").values_list(
        "task", "ranks", "all_bad", "ratings"
    ):
        votes["overall"][task].append(outcomes.overall(ranks, all_bad))
        for key in (question["key"] for question in STUDY_QUESTIONS):
            if ratings and all(key in (each or {}) for each in ratings):
                votes[key][task].append(outcomes.by_rating(*(each[key] for each in ratings)))
    tasks = list(study.tasks.values_list("done", "wanted", "queued"))
    rate = outcomes.win_rate(list(votes["overall"].values()))
    return {
        **{name: getattr(study, name) for name in ("id", "a", "b", "labelers")},
        "job": study.job_id,
        "state": study.job.state,
        "prompts": len(tasks),
        "identical": (study.job.result or {}).get("no_choice", 0),
        "judgments": sum(map(len, votes["overall"].values())),
        "judgments_queued": sum(max(0, wanted - done) for done, wanted, queued in tasks if queued),
        "judgments_needed": rate.pop("prompts_needed") * study.labelers if rate else None,
        "win_rate": rate or None,
        "criteria": {
            name: found
            for name, own in votes.items()
            if (found := outcomes.shares([each for each in own.values() if len(each) >= study.labelers]))
        },
    }
