"""Measuring several models in the same way, as a job. A new attempt goes on with the model that it was at."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

from django.db import transaction

from labeling.models import Project, Split
from labeling.models.prompts import ADMITTED
from rankloop import storage, uploads
from rankloop.catalog import services as catalog
from rankloop.catalog.models import Kind
from rankloop.errors import Refused
from rankloop.jobs import services as jobs
from rankloop.jobs.attempt import Attempt
from rankloop.jobs.models import Job
from rankloop.text.clean import clean
from retrieval import answering, corpora, searching
from retrieval.models import Corpus
from training import evaluation_data, selection, texts
from training.evaluating.options import FIGURES, TASKS, EvaluationOptions
from training.models import PretrainText, Run

MOST_MODELS = 12


@dataclass(frozen=True)
class Request:
    models: Sequence[str] = ()
    reward_model: str = ""
    reference: str = ""  # that KL is measured from; by default the first model
    corpus: Corpus | None = None
    files: Mapping[str, tuple[str, IO[bytes]]] = field(default_factory=dict)  # by task, with their names
    text: PretrainText | None = None  # for perplexity, if no file is given
    settings: Mapping[str, object] = field(default_factory=dict)


def _choices(request: Request, scopes: catalog.Scopes) -> dict[str, answering.Choice]:
    """With a corpus, each model also stands closed-book."""
    chosen = [answering.choose(name, scopes) for name in request.models]
    if len(chosen) > MOST_MODELS:
        raise Refused(f"An evaluation takes up to {MOST_MODELS} models.")
    if not request.corpus:
        return {each.label: each for each in chosen}
    both = (x for own in chosen for x in (own, answering.choose(f"plain:{own.spec['name']}", scopes)))
    return {f"{each.spec['mode']}:{each.spec['name']}": each for each in both}


def start(project: Project, request: Request, scopes: catalog.Scopes) -> Job:
    options, chosen, files = EvaluationOptions.parse(request.settings), _choices(request, scopes), dict(request.files)
    reward = catalog.resolve(request.reward_model, scopes, Kind.REWARD) if request.reward_model else None
    if "preferences" in files and not reward:
        raise Refused("A file of preferences measures a reward model; name one.")
    if not chosen and (files.keys() != {"preferences"}):
        raise Refused("Name the models to evaluate; or a reward model, with only a file of preferences.")
    if not files and not request.text and not project.prompts.filter(ADMITTED, split=Split.TEST).exists():
        raise Refused("There is nothing to measure: the test split has no prompts, and no task has a file.")
    first = next((each.spec["name"] for each in chosen.values() if each.spec["kind"] == Kind.POLICY), "")
    reference = catalog.resolve(name, scopes, Kind.POLICY) if (name := request.reference or first) else None
    text = texts.store(project, *files.pop("text"), listed=False) if "text" in files else request.text
    params = {
        "models": [[label, each.spec] for label, each in chosen.items()],
        "reward_model": reward and reward.location,
        "reference": reference and reference.location,
        "names": {"reward_model": reward and reward.name, "reference": reference and reference.name},
        "corpus": request.corpus and request.corpus.key.hex,
        "reranker": searching.reranker_location(options.reranker, scopes),
        "options": options.as_dict(),
        "text": text and text.sha256,
        "tasks": list(files),
        "upload": uploads.stage(project.slug, files.values()),
    }
    waits = [each.job for each in (*chosen.values(), reward, reference) if each and each.job]
    title = f"Evaluate {', '.join(chosen) or request.reward_model}"
    with transaction.atomic():
        after = [*waits, *(corpora.awaited(request.corpus) if request.corpus else [])]
        return jobs.enqueue("evaluate", title, project.slug, params, after)


def _data(project: Project, params: dict[str, Any], files: dict[str, uploads.File]) -> dict[str, Any]:
    size = params["options"]["prompts"], params["options"]["seed"]
    found: dict[str, Any] = {"prompts": evaluation_data.test_prompts(project, *size)}
    if digest := params["text"]:
        seen = Run.objects.filter(pretrain_text__sha256=digest).exists()
        path = storage.fetch(PretrainText(sha256=digest).path)
        found["text"] = {"text": evaluation_data.text_end(path), "trained_on": seen}
    for task in (each for each in TASKS if each in files and each != "preferences"):
        found[task] = evaluation_data.some(evaluation_data.items(task, files[task].path, files[task].name), *size)
    return {task: own for task, own in found.items() if own}


def run(attempt: Attempt) -> dict[str, Any]:
    project, params = Project.objects.get(slug=attempt.job.scope), attempt.job.params
    staged = uploads.staged(project.slug, params["upload"]) if params["tasks"] else []
    attempt.leftovers.append(uploads.root(project.slug) / params["upload"])
    files, options = dict(zip(params["tasks"], staged, strict=True)), EvaluationOptions.parse(params["options"])
    result: dict[str, Any] = attempt.row.get().result or {"models": [], **params["names"]}
    if params["models"]:
        # Kept, so that a later attempt gives its models the same prompts.
        kept = (each / "data.json" for each in attempt.earlier_folders() if result["models"])
        if not (path := next((each for each in kept if each.exists()), None)):
            data, result["models"] = _data(project, params, files), []
            result["sizes"] = {task: len(own) for task, own in data.items() if task != "text"}
            (path := attempt.folder / "data.json").write_text(json.dumps(data))
            attempt.keep(path.name)
        how = corpora.pinned(attempt), options.search, params["reranker"]
        for label, model in params["models"][len(result["models"]) :]:
            spec = params | {"model": answering.with_corpus(model, *how), "data": path}
            spec |= {name: storage.local(params[name]) for name in ("reward_model", "reference")}
            found = attempt.supervise("training.evaluating.model:evaluate", spec, lambda _: None)
            result["models"].append({"model": label, **clean(found)})
            with attempt.transaction():
                attempt.row.update(result=result)
    if file := files.get("preferences"):
        rows, unusable = evaluation_data.preferences(file.path, file.name)
        scores = selection.scores(
            attempt, params["reward_model"], rows := evaluation_data.some(rows, options.pairs, options.seed)
        )
        left_out = {"unusable": unusable, "too_long": len(rows) - len(scores)}
        result["preferences"] = {"file": file.name, "subsets": evaluation_data.accuracies(rows, scores), **left_out}
    return result


def table(result: dict[str, Any]) -> list[dict[str, Any]]:
    """A row for each figure, with each model's value."""
    names = {name for each in result["models"] for name in each["figures"]}
    return [
        {
            "task": TASKS.get(task, ["Test prompts"])[0],
            "figure": title,
            "values": [x["figures"].get(key) for x in result["models"]],
        }
        for task in ("prompts", *TASKS)
        for name, title in FIGURES.items()
        if (key := f"{task}.{name}") in names
    ]
