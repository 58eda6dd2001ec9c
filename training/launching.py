"""Starting runs: the same for the page, the API and the command."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from django.db import transaction

from labeling import snapshots
from labeling.models import Demonstration, Project, Snapshot, Split, Status
from rankloop.catalog import services as catalog
from rankloop.catalog.models import Kind
from rankloop.errors import Refused
from rankloop.jobs import services as jobs
from rankloop.jobs.models import State
from training.algorithms.config import METHODS
from training.models import PretrainText, Run

PRESETS = {"quick": "Quick: a few minutes on a laptop, to try things", "standard": "Standard: all the data"}


@dataclass(frozen=True)
class Request:
    method: str
    name: str
    model: str
    reward_model: str = ""
    pretrain_text: PretrainText | None = None
    preset: str = "standard"
    settings: Mapping[str, object] = field(default_factory=dict)
    snapshot: str = ""  # by default a new one


def _check_data(project: Project, method: str, options: dict[str, Any]) -> None:
    """A quick look, to refuse at once; the run itself counts what is fit and short enough."""
    current = {"status": Status.CURRENT, "labeler__excluded": False}
    rankings = project.rankings.filter(task__prompt__split=Split.TRAIN, **current)
    demonstrations = Demonstration.objects.filter(labeler__project=project, prompt__split=Split.TRAIN, **current)
    if method == "sft" and not (demonstrations.exists() or (options["top_ranked"] and rankings.exists())):
        raise Refused("The training split has no demonstrations; write or import some, or set top_ranked to true.")
    if method == "rm" and not rankings.exists():
        raise Refused("The training split has no rankings; rank some tasks or import rankings first.")
    if not project.prompts.filter(split=Split.TRAIN).exists():
        raise Refused("The training split has no prompts; import some first.")


def _check_inputs(request: Request, options: dict[str, Any]) -> None:
    if request.method == "ppo" and not request.reward_model:
        raise Refused("PPO needs a reward model; train one first, and name it.")
    if request.method == "rm" and request.reward_model:
        raise Refused("A reward model run takes no reward model; to go on from one, name it as the model.")
    if request.method != "ppo" and request.pretrain_text:
        raise Refused("Only PPO uses pretraining text.")
    if "ptx_coef" in request.settings and options["ptx_coef"] and not request.pretrain_text:
        raise Refused("ptx_coef needs pretraining text; give some, or set it to 0.")


def _same_run(project: Project, name: str, fields: dict[str, Any]) -> Run | None:
    """Asking again for an unfinished run goes on with it. A run that failed gives up its name."""
    run = Run.objects.filter(project=project, checkpoint__name__iexact=name, checkpoint__ready=False).first()
    if run and run.job.state == State.FAILED:
        if not Run.objects.filter(job__after=run.job).exists():
            jobs.discard(run.job)
    elif run and all(getattr(run, key) == value for key, value in fields.items()):
        if run.job.resumable:
            jobs.resume(run.job)
            run.job.refresh_from_db()
        return run
    return None


@transaction.atomic
def launch(project: Project, request: Request, scopes: catalog.Scopes, snapshot: Snapshot | None = None) -> Run:
    """A model may be one that a queued run has still to make; this run then waits for it."""
    if request.method not in METHODS or request.preset not in PRESETS:
        raise Refused(f"The methods are {', '.join(METHODS)}, and the presets {', '.join(PRESETS)}.")
    method = METHODS[request.method]
    options = method.options.parse(
        {**(method.quick if request.preset == "quick" else {}), **request.settings}
    ).as_dict()
    _check_inputs(request, options)
    if request.snapshot:
        snapshot = snapshots.find(project, request.snapshot)
    else:
        _check_data(project, request.method, options)
    project.lock()
    model = catalog.resolve(request.model, scopes, None if request.method == "rm" else Kind.POLICY)
    reward = catalog.resolve(request.reward_model, scopes, Kind.REWARD) if request.reward_model else None
    fields = {
        "method": request.method,
        "options": options,
        "model": model.name,
        "reward_model": reward.name if reward else "",
        "pretrain_text": request.pretrain_text,
    }
    if run := _same_run(project, request.name, fields | ({"snapshot": snapshot} if request.snapshot else {})):
        return run
    snapshot = snapshot or snapshots.take(project)
    parents = [model, *([reward] if reward else [])]
    locations = {"model": model.location, "reward_model": reward and reward.location}
    if snapshot.holds_erased:
        raise Refused(f"The snapshot {snapshot.name} holds data that has been erased since; train on a new one.")
    waits_for = [snapshot.job, *(parent.job for parent in parents if parent.job)]
    job = jobs.enqueue("train", f"{method.title}: {request.name}", project.slug, locations, after=waits_for)
    checkpoint = catalog.create(
        request.name,
        kind=method.makes,
        folder=f"checkpoints/{request.name}-{job.key.hex[:8]}",
        scope=project.slug,
        parents=[parent.name for parent in parents],
        job=job,
    )
    return Run.objects.create(project=project, snapshot=snapshot, checkpoint=checkpoint, job=job, **fields)


@transaction.atomic
def launch_all(project: Project, request: Request, scopes: catalog.Scopes) -> list[Run]:
    """SFT, a reward model from it, and PPO with both, on one snapshot."""
    name, preset = request.name, request.preset
    sft = launch(
        project, Request("sft", f"{name}-sft", request.model, preset=preset, snapshot=request.snapshot), scopes
    )
    reward = launch(project, Request("rm", f"{name}-rm", sft.name, preset=preset), scopes, sft.snapshot)
    last = Request("ppo", f"{name}-ppo", sft.name, reward.name, request.pretrain_text, preset)
    return [sft, reward, launch(project, last, scopes, sft.snapshot)]
