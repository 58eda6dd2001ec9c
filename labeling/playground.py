"""Trying one prompt on several models, and handing their answers to the labelers."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.core import signing
from django.db import transaction

from labeling import figures, generation, labelers
from labeling.exporting.pseudonyms import AUTHORED
from labeling.formats.records import Record, content_id
from labeling.importing.store import Store
from labeling.models import Project, Prompt
from labeling.work import checking
from rankloop import storage
from rankloop.catalog import services as catalog
from rankloop.catalog.models import Kind
from rankloop.errors import Refused
from rankloop.ml import resident
from rankloop.text.clean import clean
from retrieval import answering, searching
from retrieval.generators.options import PlayOptions
from retrieval.models import Corpus, Version

MOST_MODELS = 4  # as many as stay loaded


def compare(
    project: Project,
    prompt: str,
    models: Sequence[str],
    reward_model: str,
    corpus: Corpus | None,
    settings: Mapping[str, object],
    scopes: catalog.Scopes,
) -> dict[str, Any]:
    """With a `ticket` for `send`, which holds the best answer of each model, signed so that it cannot be altered."""
    options, chosen = (
        PlayOptions.parse(settings),
        {x.label: x for x in (answering.choose(name, scopes) for name in models)},
    )
    reward = catalog.resolve(reward_model, scopes, Kind.REWARD) if reward_model else None
    if not 1 <= len(chosen) <= MOST_MODELS:
        raise Refused(f"Choose from 1 to {MOST_MODELS} models.")
    if options.best_of > 1 and not reward:
        raise Refused("best_of needs a reward model to choose with.")
    if any(each and each.job for each in (*chosen.values(), reward)):
        raise Refused("The run that makes one of these models has not finished.")
    messages = [
        {"role": "user", "content": checking.text({"prompt": prompt}, "prompt", checking.MAX_TEXT, required=True)}
    ]
    reranker = searching.reranker_location(options.reranker, scopes)

    def work(version: Version | None) -> Any:
        own = [(label, answering.with_corpus(x.spec, version, options.search, reranker)) for label, x in chosen.items()]
        spec = {
            "models": own,
            "messages": messages,
            "reward_model": reward and storage.local(reward.location),
            "options": options.as_dict(),
        }
        return clean(resident.call("retrieval.generators.comparing:compare", spec))

    found = searching.on_current(corpus, work) if corpus else work(None)
    best = [{k: v for k, v in x["drafts"][0].items() if k != "score"} for x in found["columns"] if x["drafts"]]
    held = {"messages": messages, "evidence": found["evidence"], "candidates": generation.distinct(best)}
    return found | {
        "ticket": signing.dumps(held, salt=f"playground {project.pk}", compress=True)
        if held["candidates"][1:]
        else None
    }


@transaction.atomic
def send(project: Project, name: str, ticket: str) -> Prompt:
    """The prompt is its sender's, and the task comes first in the queue. Sending twice adds nothing."""
    try:
        held = signing.loads(ticket, salt=f"playground {project.pk}")
    except signing.BadSignature:
        raise Refused("These answers are not from this project's playground.") from None
    labelers.ensure(project, [name])  # so that exports give the name a pseudonym
    record = Record(held["messages"], user_id=name, source=AUTHORED, evidence=held["evidence"], released=True)
    Store(project).add([record])
    prompt = project.prompts.get(uid=record.uid)
    generation.add_task(project, prompt.pk, content_id(held["candidates"]), held["candidates"], [], priority=0)
    figures.expire(project)
    return prompt
