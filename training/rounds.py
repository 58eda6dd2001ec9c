"""One turn of the loop, as a chain of jobs: snapshot, SFT, two reward models, PPO-ptx, evaluation, and new tasks."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from django.db import transaction

from labeling import generation
from labeling.models import Project, Split, Status, Study
from labeling.models.prompts import ADMITTED
from rankloop.catalog import services as catalog
from rankloop.errors import Refused
from rankloop.jobs import services as jobs
from rankloop.jobs.models import STOPPED, Job, State
from rankloop.ml.options import Options
from retrieval.generators.options import GenerationOptions
from training import evaluations, forecast, launching
from training.algorithms.config import METHODS
from training.evaluating.options import EvaluationOptions
from training.models import PretrainText, Round, Run

STEPS: dict[str, type[Options]] = {name: METHODS[name].options for name in ("sft", "rm", "ppo")}
STEPS |= {"eval": EvaluationOptions, "generate": GenerationOptions}
NEW_TASKS = 200
QUICK: dict[str, dict[str, object]] = {"eval": {"prompts": 16}, "generate": {"limit": 32, "max_new_tokens": 128}}


@dataclass(frozen=True)
class Request:
    model: str = ""  # by default the last round's
    pretrain_text: PretrainText | None = None  # by default the last round's
    preset: str = "standard"
    settings: Mapping[str, object] = field(default_factory=dict)  # STEP.KEY, or KEY for every step that has it


def _by_step(settings: Mapping[str, object]) -> dict[str, dict[str, object]]:
    found: dict[str, dict[str, object]] = {step: {} for step in STEPS}
    for given, value in sorted(settings.items(), key=lambda each: "." in each[0]):
        step, _, key = given.rpartition(".")
        if not (steps := [x for x, options in STEPS.items() if step in ("", x) and key in options().as_dict()]):
            raise Refused(f"No step has the setting {given[:80]!r}; write KEY, or STEP.KEY with {', '.join(STEPS)}.")
        for each in steps:
            found[each][key] = value
    return found


def latest(project: Project) -> Round | None:
    return Round.objects.filter(project=project).order_by("number").last()


def steps(own: Round) -> list[Job]:
    return list(own.jobs.order_by("id"))


def resume(own: Round) -> None:
    """Steps that have succeeded are not done again."""
    with transaction.atomic():
        jobs.recover()
        if stopped := Run.objects.filter(job__in=own.jobs.filter(state__in=STOPPED), checkpoint__ready=True).first():
            raise Refused(f"{stopped.job.error} That would happen again; start a new round with other settings.")
        for job in steps(own):
            job.refresh_from_db()
            if job.resumable:
                jobs.resume(job)


def _runs(project: Project, request: Request, last: Round | None) -> list[launching.Request]:
    settings = _by_step(request.settings)
    if not forecast.has(project, None, "demonstrations"):
        settings["sft"].setdefault("top_ranked", True)
    name = f"{project.slug}-round-{last.number + 1 if last else 1}"
    base = request.model or (last.base if last else catalog.DEFAULT_MODEL)
    text = request.pretrain_text or (last.policy.pretrain_text if last else None)
    chain = launching.chain(launching.Request("", name, base, "", text, request.preset, guard=launching.NEW_GUARD))
    return [replace(each, settings=settings[each.method]) for each in chain]


def preview(project: Project, request: Request, scopes: catalog.Scopes) -> list[forecast.Forecast]:
    """Of its four runs."""
    return launching.preview(project, _runs(project, request, latest(project)), scopes)


def start(project: Project, request: Request, scopes: catalog.Scopes) -> Round:
    """Each round trains from the same base on all the labels so far. Its policy then meets that of the round before."""
    last, settings = latest(project), _by_step(request.settings)
    done = Round.objects.filter(project=project, policy__checkpoint__ready=True, policy__job__state=State.SUCCEEDED)
    before, asked = done.order_by("number").last(), _runs(project, request, last)
    base, text, number = asked[0].model, asked[-1].pretrain_text, last.number + 1 if last else 1
    checked = launching.check_all(project, asked, scopes)
    for step, own in QUICK.items() if request.preset == "quick" else ():
        settings[step] = own | settings[step]
    with transaction.atomic():
        project.lock()
        if latest(project) != last or (last and any(job.active for job in steps(last))):
            raise Refused("A round is under way; wait for it, or cancel its jobs.")
        sft, reward, *_, policy = runs = launching.create_all(project, checked, scopes)
        old, later = before.policy.name if before else base, []
        if text or project.prompts.filter(ADMITTED, split=Split.TEST).exists():
            models = list(dict.fromkeys([base, sft.name, old, policy.name]))
            measured = evaluations.Request(models, reward.name, sft.name, text=text, settings=settings["eval"])
            later.append(evaluations.start(project, measured, scopes))
        new_tasks = generation.start(
            project, [policy.name, old], None, {"limit": NEW_TASKS} | settings["generate"], scopes
        )
        new_tasks.after.add(*later)
        made = Round.objects.create(project=project, number=number, base=base, old=old, policy=policy)
        made.jobs.add(sft.snapshot.job, *(run.job for run in runs), *later, new_tasks)
    return made


def as_json(own: Round) -> dict[str, Any]:
    found = [{name: getattr(job, name) for name in ("id", "kind", "title", "state", "error")} for job in steps(own)]
    states = {each["state"] for each in found}
    state = next((x for x in (*STOPPED, State.RUNNING, State.QUEUED) if x in states), State.SUCCEEDED)
    return {"round": own.number, "state": state, "policy": own.policy.name, "old": own.old, "steps": found}


def standing(project: Project) -> dict[str, Any]:
    """Where the loop stands. `next` is one of label, round, wait, resume, study and judge."""
    rankings = project.rankings.filter(status=Status.CURRENT, task__study=None)
    if not (last := latest(project)):
        return {"last": None, "next": "round" if rankings.filter(task__prompt__split=Split.TRAIN).exists() else "label"}
    own, since = as_json(last), rankings.filter(created_at__gt=last.policy.snapshot.created_at).count()
    study = Study.objects.filter(project=project, a=last.policy.name, b=last.old).order_by("id").last()
    if own["state"] != State.SUCCEEDED:
        step = "resume" if own["state"] in STOPPED else "wait"
    elif not study and project.prompts.filter(ADMITTED, split=Split.TEST).exists():
        step = "study"
    elif study and (study.job.active or study.tasks.filter(done=0, wanted__gt=0, queued=True).exists()):
        step = "judge"
    else:
        step = "round" if since else "label"
    return {"last": own, "next": step, "new_rankings": since, "study": study and study.pk}
