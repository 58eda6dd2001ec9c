"""Changing a corpus, as a job: it builds a new version beside the one in use, and then switches."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

from django.db.models import Q

from rankloop import storage, uploads
from rankloop.catalog import services as catalog
from rankloop.catalog.models import Kind
from rankloop.errors import Refused
from rankloop.jobs import services as jobs
from rankloop.jobs.attempt import Attempt, Later
from rankloop.jobs.models import Job, State
from rankloop.jobs.sharing import Sharing
from rankloop.text.clean import clean
from rankloop.text.decoding import check_encoding
from retrieval import corpora
from retrieval.engine.options import IndexOptions
from retrieval.models import Corpus, Version

NO_ENCODER = "none"


@dataclass(frozen=True)
class Change:
    """What is not given stays as it is."""

    deleted: Sequence[str] = ()  # ids of documents
    encoder: str = ""
    query_encoder: str = ""
    settings: Mapping[str, object] = field(default_factory=dict)
    encoding: str = ""  # of the text files


def _encoder(name: str, scopes: catalog.Scopes) -> dict[str, str]:
    model = catalog.resolve(name, scopes)
    if model.job:
        raise Refused(f"The run that makes {name} has not finished.")
    if catalog.kind(model) in (Kind.REWARD, Kind.REMOTE):
        raise Refused(f"{name} gives no vectors; choose a sentence-transformers model or a DPR encoder.")
    return {"name": model.name, "location": model.location}


def check(change: Change, scopes: catalog.Scopes) -> dict[str, Any]:
    """The change as its job takes it. This may ask the Hub."""
    if change.encoding:
        check_encoding(change.encoding)
    given = {name: getattr(IndexOptions.parse(change.settings), name) for name in change.settings}
    params = {"deleted": list(change.deleted), "encoding": change.encoding, "options": given}
    if change.query_encoder and change.encoder in ("", NO_ENCODER):
        raise Refused("A query encoder goes with a passage encoder; name both.")
    if change.encoder == NO_ENCODER:
        return params | {"encoders": None}
    names = {"passage": change.encoder, "query": change.query_encoder or change.encoder}
    return params | ({"encoders": {side: _encoder(x, scopes) for side, x in names.items()}} if change.encoder else {})


def start(corpus: Corpus, given: Iterable[tuple[str, IO[bytes]]], params: dict[str, Any], scope: str = "") -> Job:
    """A file's name is its document's id, so a file of the same name replaces it."""
    more = {"corpus": corpus.key.hex, "upload": uploads.stage(corpus.upload_scope, given)}
    return jobs.enqueue("index", f"Index {corpus.name}", scope or corpus.scope, params | more)


def _spec(old: Version | None, new: Version, attempt: Attempt) -> dict[str, Any]:
    params, staged = attempt.job.params, uploads.staged(new.corpus.upload_scope, attempt.job.params["upload"])
    before = old or new
    changed = [name for name, value in new.options.items() if before.options.get(name) != value]
    changed += ["encoder"] * (before.locations.get("passage") != new.locations.get("passage"))
    changed += ["query_encoder"] * (before.locations.get("query") != new.locations.get("query"))
    return {
        "files": [(file.name, file.path) for file in staged],
        "deleted": params["deleted"],
        "encoding": params["encoding"],
        "options": new.options,
        "encoders": new.local_encoders(),
        "changed": changed,
        "old": old and storage.fetch(old.path),
        "folder": attempt.folder / "index",
    }


def _build(corpus: Corpus, attempt: Attempt) -> dict[str, Any]:
    job, old = attempt.job, corpus.current
    if corpora.builds(corpus).filter(Q(state=State.RUNNING) | Q(state=State.QUEUED, pk__lt=job.pk)).exclude(pk=job.pk):
        raise Later("An earlier change of the corpus comes first.", 1)
    for folder in attempt.earlier_folders():
        storage.remove(folder)
    options = IndexOptions.parse((old.options if old else {}) | job.params["options"]).as_dict()
    encoders = job.params.get("encoders", old and old.encoders)
    new = Version(corpus=corpus, number=old.number + 1 if old else 1, options=options, encoders=encoders)
    sharing = Sharing(attempt, {"encoder": new.locations.get("passage")})
    result = clean(attempt.supervise("retrieval.engine.build:build", _spec(old, new, attempt), lambda _: None, sharing))
    new.facts = result.pop("facts")
    ready = storage.prepare(attempt.folder / "index") if new.facts else None
    with attempt.transaction():
        if corpora.locked(corpus.key).current != old:
            raise Later("The corpus was changed meanwhile.", 0)
        if ready:
            ready.publish(new.path)
            new.save()
        attempt.row.update(result=(result := corpora.current(corpus).as_json() | result))
    return result


def run(attempt: Attempt) -> dict[str, Any]:
    with attempt.transaction():
        corpus = corpora.locked(attempt.job.params["corpus"])
    attempt.leftovers.append(uploads.root(corpus.upload_scope) / attempt.job.params["upload"])
    result = attempt.row.get().result or _build(corpus, attempt)  # an earlier attempt may have died after the switch
    corpora.prune(corpus)
    return result


def follow(attempt: Attempt) -> None:
    params = attempt.job.params
    spec = params | {name: storage.local(params[name]) for name in ("encoder", "items")}
    attempt.supervise("retrieval.engine.embedding:follow", spec, lambda _: None, Sharing(attempt, None))
