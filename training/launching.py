"""Starting runs: the same for the page, the API and the command."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from django.conf import settings
from django.db import transaction

from labeling import snapshots
from labeling.exporting.pseudonyms import Pseudonyms
from labeling.models import Project, Snapshot
from rankloop.catalog import services as catalog
from rankloop.catalog.models import Kind
from rankloop.errors import Refused
from rankloop.jobs import services as jobs
from rankloop.jobs.models import State
from rankloop.ml import shape
from retrieval import corpora
from retrieval.models import Corpus
from training import forecast
from training.algorithms.config import METHODS, Method
from training.algorithms.cost import Cost
from training.models import PretrainText, Run

PRESETS = {
    "quick": "Quick: a few minutes on a laptop, to try things",
    "standard": "Standard: all the data",
    "paper": "The paper's: large batches and low learning rates, for large models and much data",
}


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
    corpus: Corpus | None = None


def _options(project: Project, request: Request) -> tuple[Method, Any]:
    if request.method not in METHODS or request.preset not in PRESETS:
        raise Refused(f"The methods are {', '.join(METHODS)}, and the presets {', '.join(PRESETS)}.")
    method = METHODS[request.method]
    options: Any = method.options.parse(method.preset(request.preset) | dict(request.settings))
    if method.reward_model == "required" and not request.reward_model:
        raise Refused(f"{request.method.upper()} needs a reward model; train one first, and name it.")
    if method.reward_model == "none" and request.reward_model:
        raise Refused("This method takes no reward model; to go on training one, name it as the model.")
    if method.takes_corpus != bool(request.corpus):
        raise Refused("DPR and RAG need a corpus, and no other method takes one: they read each prompt's evidence.")
    if request.method == "rag" and request.corpus and (version := request.corpus.current) and not version.encoders:
        raise Refused(
            f"RAG trains the query encoder of dense search; give the corpus {request.corpus.name} an encoder."
        )
    if request.pretrain_text and not method.takes_text:
        raise Refused("Only SFT, PPO and RLOO use pretraining text.")
    if "ptx_coef" in request.settings and options.ptx_coef and not request.pretrain_text:
        raise Refused("ptx_coef needs pretraining text; give some, or set it to 0.")
    if names := [name.strip() for name in getattr(options, "held_out_labelers", "").split(",") if name.strip()]:
        pseudonyms = Pseudonyms(project)  # a snapshot knows its labelers by these
        options = replace(options, held_out_labelers=", ".join(pseudonyms.lookup(name, real=False) for name in names))
    return method, options


def _shape(name: str, scopes: catalog.Scopes, kind: Kind | None) -> shape.Shape | None:
    model = catalog.resolve(name, scopes, kind)
    if model.server:
        raise Refused(f"{name} is a remote model, whose weights cannot be trained here.")
    if not (config := catalog.config(model)):
        return None
    if not model.job:
        catalog.check_kind(name, catalog.kind_of(config), kind)
        if kind not in (Kind.ENCODER, Kind.SEQ2SEQ):
            shape.check_use(name, config, writes=kind == Kind.POLICY)
    return shape.Shape.of(config)


@dataclass(frozen=True)
class _Checked:
    request: Request
    method: Method
    options: Any
    snapshot: Snapshot | None
    cost: Cost | None  # None if the model's size is not known


def _check(project: Project, request: Request, scopes: catalog.Scopes, origin: str, probe: bool) -> _Checked:
    """Refuse what cannot work. Models that earlier runs of a chain will make have the size of its `origin`.

    This may ask the Hub, so it stays outside the transaction.
    """
    method, options = _options(project, request)
    snapshot = snapshots.find(project, request.snapshot) if request.snapshot else None
    if snapshot and snapshot.holds_erased:
        raise Refused(f"The snapshot {snapshot.name} holds data that has been erased since; train on a new one.")
    forecast.require_data(project, snapshot, method, options)
    model = reward = _shape(
        origin or request.model, scopes, None if method.makes == Kind.REWARD else Kind(method.makes)
    )
    if not origin and request.reward_model:
        reward = _shape(request.reward_model, scopes, Kind.REWARD)
    mixes = bool(request.pretrain_text and options.ptx_coef)
    cost = Cost(options, model, reward if request.reward_model else None, mixes) if model else None
    # Each run makes the same check as it starts, which is the only one if workers may be elsewhere.
    if cost and probe and not settings.REDIS_URL and (machine := forecast.machine(options)):
        cost.check(machine.precision, machine.memory)
    return _Checked(request, method, options, snapshot, cost)


def chain(request: Request) -> list[Request]:
    """SFT, a reward model from it, and PPO with both."""
    sft, reward, ppo = (f"{request.name}-{method}" for method in ("sft", "rm", "ppo"))
    return [
        replace(request, method="sft", name=sft, pretrain_text=None),
        replace(request, method="rm", name=reward, model=sft, pretrain_text=None),
        replace(request, method="ppo", name=ppo, model=sft, reward_model=reward),
    ]


def _check_all(project: Project, requests: list[Request], scopes: catalog.Scopes, probe: bool) -> list[_Checked]:
    return [_check(project, each, scopes, requests[0].model if i else "", probe) for i, each in enumerate(requests)]


def preview(project: Project, requests: list[Request], scopes: catalog.Scopes) -> list[forecast.Forecast]:
    """Refuses what `launch_all` would, and stores nothing."""
    checked = _check_all(project, requests, scopes, probe=True)
    return [forecast.forecast(project, each.snapshot, each.method, each.options, each.cost) for each in checked]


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


def _create(project: Project, checked: _Checked, scopes: catalog.Scopes, snapshot: Snapshot | None) -> Run:
    request, method = checked.request, checked.method
    model = catalog.resolve(request.model, scopes)
    reward = catalog.resolve(request.reward_model, scopes) if request.reward_model else None
    fields = {
        "method": request.method,
        "options": checked.options.as_dict(),
        "model": model.name,
        "reward_model": reward.name if reward else "",
        "pretrain_text": request.pretrain_text,
        "corpus": request.corpus.name if request.corpus else "",
    }
    if run := _same_run(project, request.name, fields | ({"snapshot": checked.snapshot} if checked.snapshot else {})):
        return run
    snapshot = checked.snapshot or snapshot or snapshots.take(project)
    parents = [model, *([reward] if reward else [])]
    locations = {"model": model.location, "reward_model": reward and reward.location}
    waits_for = [snapshot.job, *(parent.job for parent in parents if parent.job)]
    if request.corpus:
        locations["corpus"] = request.corpus.key.hex
        waits_for += corpora.awaited(request.corpus)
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


def launch_all(project: Project, requests: list[Request], scopes: catalog.Scopes) -> list[Run]:
    """All or none, on one snapshot. A model may be one that a queued run has still to make; its user then waits."""
    # A command is spared the seconds that it takes to ask torch about the device.
    checked, runs = _check_all(project, requests, scopes, probe=scopes is not None), list[Run]()
    with transaction.atomic():
        project.lock()
        for each in checked:
            runs.append(_create(project, each, scopes, runs[0].snapshot if runs else None))
    return runs


def launch(project: Project, request: Request, scopes: catalog.Scopes) -> Run:
    return launch_all(project, [request], scopes)[0]
