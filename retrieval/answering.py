"""From what a person calls a generator, MODEL or MODE:MODEL, to what runs it; and asking one a question."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rankloop import storage
from rankloop.catalog import services as catalog
from rankloop.catalog.models import Kind
from rankloop.errors import Refused
from rankloop.jobs.models import Job
from rankloop.ml import resident
from retrieval import searching
from retrieval.engine.options import QUERY_FOLDER
from retrieval.generators.options import MODES, RAG_MODES, AnswerOptions
from retrieval.models import Corpus, Version

WRITERS = (Kind.POLICY, Kind.SEQ2SEQ, Kind.REMOTE)


@dataclass(frozen=True)
class Choice:
    label: str  # its name, with the mode if one was given
    spec: dict[str, Any]
    job: Job | None  # the run that has still to make its model


def choose(given: str, scopes: catalog.Scopes) -> Choice:
    """Without a mode, a model reads whatever evidence there is, in the way that suits it."""
    mode, _, name = given.strip().partition(":")
    mode, name = (mode.lower(), name) if mode.lower() in MODES and name else ("", given)
    model = catalog.resolve(name, scopes)
    kind = catalog.kind(model) or (Kind.SEQ2SEQ if mode in RAG_MODES else Kind.POLICY)
    if kind not in WRITERS:
        catalog.check_kind(model.name, kind, Kind.POLICY)
    if mode not in ("", "plain") and (mode in RAG_MODES) != (kind == Kind.SEQ2SEQ):
        other = " or ".join(RAG_MODES) if mode == "cite" else "cite"
        raise Refused(f"{model.name} is {kind.described}, which cannot be used with {mode}; use {other}.")
    usual = catalog.config(model).get("rag_mode", RAG_MODES[0]) if kind == Kind.SEQ2SEQ else "cite"
    spec = {"name": model.name, "location": model.location, "kind": kind, "mode": mode or usual, "server": model.server}
    return Choice(f"{mode}:{model.name}" if mode else model.name, spec, model.job)


def local(spec: dict[str, Any]) -> dict[str, Any]:
    return spec | {"location": storage.local(spec["location"])}


def with_corpus(spec: dict[str, Any], version: Version | None, method: str, reranker: str) -> dict[str, Any]:
    """A model that was trained with RAG brings its own query encoder, which holds for the passage encoder it had."""
    spec = local(spec)
    if not version or spec["mode"] == "plain":
        return spec
    plan = searching.plan(version, method, reranker)
    if spec["kind"] == Kind.SEQ2SEQ and Path(spec["location"], QUERY_FOLDER).is_dir() and version.encoders:
        trained = catalog.config(catalog.Model(spec["name"], spec["location"])).get("rag_passage_encoder")
        if trained == Path(version.encoders["passage"]["name"]).name:
            plan["query_encoder"] = spec["location"]
    return spec | {"search": plan, "corpus_version": version.name}


def ask(corpus: Corpus, question: str, model: str, settings: Mapping[str, object], scopes: catalog.Scopes) -> Any:
    options, choice = AnswerOptions.parse(settings), choose(model, scopes)
    reranker = searching.reranker_location(options.reranker, scopes)
    if not question.strip():
        raise Refused("The question is empty.")
    if choice.job:
        raise Refused(f"The run that makes {choice.label} has not finished.")

    def work(version: Version) -> Any:
        spec = {"model": with_corpus(choice.spec, version, options.search, reranker), "options": options.as_dict()}
        return resident.call("retrieval.generators.candidates:ask", spec | {"questions": [question]})[0]

    if not (answer := searching.on_current(corpus, work)):
        raise Refused("The question is too long for the model; shorten it or raise max_length.")
    return answer
