"""Starting runs: the same for the page, the API and the command."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from django.conf import settings
from django.db import transaction

from labeling import snapshots
from labeling.exporting.pseudonyms import Pseudonyms
from labeling.models import Project, Snapshot
from rankloop import storage
from rankloop.catalog import services as catalog
from rankloop.catalog.models import Kind
from rankloop.errors import Refused
from rankloop.jobs import services as jobs
from rankloop.jobs.models import Job, State
from rankloop.ml import shape
from rankloop.ml.options import RESUME, SpreadOptions
from retrieval import corpora
from retrieval.models import Corpus
from training import forecast
from training.algorithms.config import METHODS, Method
from training.algorithms.cost import Cost
from training.models import PretrainText, Run

NEW_GUARD = "auto"
GUARDED = {"validations": 8, "sample_prompts": 48}  # the guard needs more of both to tell a trend from noise
PRESETS = {
    "quick": "Quick: the least that tries every step",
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
    guard: str = ""  # a second reward model, or NEW_GUARD to train one first


def _options(project: Project, request: Request) -> tuple[Method, Any]:
    if request.method not in METHODS or request.preset not in PRESETS:
        raise Refused(f"The methods are {', '.join(METHODS)}, and the presets {', '.join(PRESETS)}.")
    method = METHODS[request.method]
    if request.guard and (method.reward_model != "required" or request.guard == request.reward_model):
        raise Refused("Only PPO and RLOO take a guard, and it must not be the reward model itself.")
    options: Any = method.options.parse(
        (GUARDED if request.guard else {}) | method.preset(request.preset) | dict(request.settings)
    )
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
        if kind not in (Kind.ENCODER, Kind.SEQ2SEQ):
            shape.check_use(name, config, writes=kind == Kind.POLICY)
        catalog.check_kind(name, catalog.kind_of(config), kind)
    return shape.Shape.of(config)


@dataclass(frozen=True)
class _Checked:
    request: Request
    method: Method
    options: Any
    snapshot: Snapshot | None
    cost: Cost | None  # None if the model's size is not known


def _check(project: Project, request: Request, scopes: catalog.Scopes, coming: dict[str, Any], probe: bool) -> _Checked:
    """Refuse what cannot work. `coming` holds the sizes of the models that earlier runs of the chain will make.

    This may ask the Hub, so it stays outside the transaction.
    """
    method, options = _options(project, request)
    snapshot = snapshots.find(project, request.snapshot) if request.snapshot else None
    if snapshot and snapshot.holds_erased:
        raise Refused(f"The snapshot {snapshot.name} holds data that has been erased since; train on a new one.")
    forecast.require_data(project, snapshot, method, options)

    def size(name: str, kind: Kind | None) -> shape.Shape | None:
        return coming[name] if name in coming else _shape(name, scopes, kind) if name else None

    model = size(request.model, None if method.makes == Kind.REWARD else Kind(method.makes))
    reward, _ = size(request.reward_model, Kind.REWARD), size(request.guard, Kind.REWARD)
    coming[request.name], mixes = model, bool(request.pretrain_text and options.ptx_coef)
    cost = Cost(options, model, reward, mixes, bool(request.guard)) if model else None
    # Each run makes the same check as it starts, which is the only one if workers may be elsewhere.
    if cost and probe and not settings.REDIS_URL and (machine := forecast.machine(options)):
        cost.check(machine.precision, machine.memory)
    return _Checked(request, method, options, snapshot, cost)


def chain(request: Request) -> list[Request]:
    """SFT, a reward model from it, and PPO with both."""
    sft, reward, ppo = (f"{request.name}-{method}" for method in ("sft", "rm", "ppo"))
    return [
        replace(request, method="sft", name=sft, pretrain_text=None, guard=""),
        replace(request, method="rm", name=reward, model=sft, pretrain_text=None, guard=""),
        replace(request, method="ppo", name=ppo, model=sft, reward_model=reward),
    ]


def _guard(request: Request, earlier: list[Request], scopes: catalog.Scopes) -> Request:
    """The reward model's own run again, from another seed and on a resample. For one from elsewhere, a new one."""
    like = next((each for each in earlier if each.name == request.reward_model), None)
    known = Run.objects.filter(checkpoint__in=catalog.visible(scopes), method="rm")
    if not like and (run := known.filter(checkpoint__name__iexact=request.reward_model).first()):
        like = Request("rm", "", run.model, settings=run.options)
    like = like or Request("rm", "", request.model, preset=request.preset)
    other = {"seed": METHODS["rm"].options.parse(like.settings).seed + 1, "resample": True}
    return replace(
        like, name=request.name + catalog.GUARD, snapshot=request.snapshot, settings={**like.settings, **other}
    )


def check_all(project: Project, requests: list[Request], scopes: catalog.Scopes, probe: bool = False) -> list[_Checked]:
    whole: list[Request] = []
    for request in requests:
        if request.guard == NEW_GUARD and request.reward_model:
            whole.append(_guard(request, whole, scopes))
            request = replace(request, guard=whole[-1].name)
        whole.append(request)
    coming: dict[str, Any] = {}
    # A command is spared the seconds that it takes to ask torch about the device.
    return [_check(project, each, scopes, coming, probe or scopes is not None) for each in whole]


def preview(project: Project, requests: list[Request], scopes: catalog.Scopes) -> list[forecast.Forecast]:
    """Refuses what `launch_all` would, and stores nothing."""
    checked = check_all(project, requests, scopes, probe=True)
    guards, found = {each.request.guard for each in checked}, []
    for each in checked:
        own = forecast.forecast(project, each.snapshot, each.method, each.options, each.cost)
        found.append(replace(own, title="Guard") if each.request.name in guards else own)
    return found


def _same_run(project: Project, name: str, fields: dict[str, Any]) -> Run | None:
    """Asking again for an unfinished run goes on with it. One that failed with no saved state gives up its name."""
    run = Run.objects.filter(project=project, checkpoint__name__iexact=name, checkpoint__ready=False).first()
    if not run:
        return None
    failed = run.job.state == State.FAILED
    saved = any(storage.sizes(folder / RESUME) for folder in run.job.attempt_folders())
    # Read again, since an earlier version had fewer settings. How it is spread may change: the update stays the same.
    spread = {key: fields["options"][key] for key in SpreadOptions().as_dict()} if run.job.resumable else {}
    run.options = METHODS[run.method].options.parse(run.options).as_dict() | spread
    if (saved or not failed) and all(getattr(run, key) == value for key, value in fields.items()):
        if run.job.resumable:
            run.save(update_fields=["options"])
            jobs.resume(run.job)
            run.job.refresh_from_db()
        return run
    if failed and not Job.objects.filter(after=run.job).exists():
        jobs.discard(run.job)
    return None


def _create(project: Project, checked: _Checked, scopes: catalog.Scopes, snapshot: Snapshot | None) -> Run:
    request, method = checked.request, checked.method
    model = catalog.resolve(request.model, scopes)
    reward = catalog.resolve(request.reward_model, scopes) if request.reward_model else None
    guard = catalog.resolve(request.guard, scopes) if request.guard else None
    fields = {
        "guard": guard.name if guard else "",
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
    parents = [model, *filter(None, [reward, guard])]
    locations = {"model": model.location, "reward_model": reward and reward.location, "guard": guard and guard.location}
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


@transaction.atomic
def create_all(project: Project, checked: list[_Checked], scopes: catalog.Scopes) -> list[Run]:
    """All or none, on one snapshot. A model may be one that a queued run has still to make; its user then waits."""
    project.lock()
    runs: list[Run] = []
    for each in checked:
        runs.append(_create(project, each, scopes, runs[0].snapshot if runs else None))
    return runs


def launch_all(project: Project, requests: list[Request], scopes: catalog.Scopes) -> list[Run]:
    return create_all(project, check_all(project, requests, scopes), scopes)


def launch(project: Project, request: Request, scopes: catalog.Scopes) -> Run:
    return launch_all(project, [request], scopes)[-1]
