"""K distinct candidates for each prompt, from one or several generators; or one answer to each of some questions."""

import json
import pkgutil
from collections.abc import Iterable, Sequence
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

from rankloop.doubt import closest
from rankloop.evidence import citations
from rankloop.ml.process import Channel, growing
from rankloop.ml.seeds import derive_seed
from retrieval.generators.base import Draft, Generator, Order, Request
from retrieval.generators.options import AnswerOptions, GenerationOptions

# By the kind of model. They are imported when needed: a remote model needs no torch.
CLASSES = {"policy": "chat:Chat", "remote": "remote:Remote", "seq2seq": "rag:Rag"}
# Chunks grow from the first size to the last: labelers get a task soon, and later batches are full.
FIRST_CHUNK = 2
LAST_CHUNK = {"cpu": 256, "mps": 256, "cuda": 1024}


def load(spec: dict[str, Any], options: AnswerOptions, channel: Channel) -> Generator:
    from_hub = spec["name"] == spec["location"] and not Path(spec["location"]).is_dir()
    channel.progress(f"Loading {spec['name']}" + " (the first time, it is downloaded)" * from_hub)
    generator = pkgutil.resolve_name(f"retrieval.generators.{CLASSES[spec['kind']]}")(spec, options, channel)
    channel.progress(f"Answering with {spec['name']}")
    return generator


def _fill(generator: Generator, label: str, wanted: Sequence[tuple[Request, list[int]]], attempt: int) -> None:
    """Ask once for each of a request's slots, and keep what is neither empty nor there already."""
    seed = generator.options.seed
    orders = [
        Order(request, [derive_seed(seed, request.uid, label, slot, attempt) for slot in slots], again=attempt > 0)
        for request, slots in wanted
    ]
    for (request, slots), drafts in zip(wanted, generator.answer(orders), strict=True):
        request.too_long = drafts is None
        for draft in drafts or []:
            if slots and draft["text"].strip() not in {"", *(x["text"].strip() for x in request.candidates.values())}:
                request.candidates[slots.pop(0)] = draft


def scored(
    reward_model: str, options: AnswerOptions, answered: Sequence[tuple[Request, Iterable[Draft]]]
) -> list[list[float] | None]:
    from rankloop.ml.device import Compute  # torch, which remote models do without
    from rankloop.ml.rewarding import scorer

    items = [(request.asked, [draft["text"] for draft in drafts]) for request, drafts in answered]
    return scorer(reward_model, Compute.choose(options.precision, options.device))(items)


def _narrow(requests: list[Request], k: int, reward_model: Any, options: GenerationOptions) -> None:
    """Keep the k of each pool that the reward model can least tell apart."""
    if not requests:
        return
    found = scored(reward_model, options, [(each, each.candidates.values()) for each in requests])
    for request, scores in zip(requests, found, strict=True):
        slots = list(request.candidates)
        kept = [slots[i] for i in closest(scores, k)] if scores else sorted(slots)[:k]
        request.candidates = {slot: request.candidates[slot] for slot in kept}


def generate(spec: dict[str, Any], channel: Channel) -> None:
    options, k = GenerationOptions.parse(spec["options"]), spec["k"]
    generators = {label: load(own, options, channel) for label, own in spec["models"].items()}
    channel.send("ready")

    def size_of(request: Request) -> int:
        chosen = request.split == "train" and derive_seed(options.seed, request.uid) / 2**48 >= options.random_share
        return options.pool if options.pool and chosen else k

    def open_slots(request: Request, turn: int) -> list[int]:
        # The id rotates the models, so that each gets the same share whatever K is.
        own = (slot for slot in range(size_of(request)) if (slot + request.id) % len(generators) == turn)
        return [] if request.too_long else [slot for slot in own if slot not in request.candidates]

    with Path(spec["items"]).open("rb") as lines:
        starts = [0, *accumulate(map(len, lines))]
        sizes = growing(FIRST_CHUNK, 4, max(LAST_CHUNK[each.device] for each in generators.values()))
        for part in channel.parts(spec["items"], len(starts) - 1, sizes):
            lines.seek(starts[part.start])
            requests = [Request(**json.loads(line)) for line in islice(lines, part.end - part.start)]
            for attempt in range(1 + options.resamples):
                for turn, (label, generator) in enumerate(generators.items()):
                    _fill(generator, label, [(r, slots) for r in requests if (slots := open_slots(r, turn))], attempt)
            _narrow([each for each in requests if len(each.candidates) > k], k, spec.get("reward_model"), options)
            for each in requests:
                slots = sorted(each.candidates, key=lambda slot: ((slot + each.id) % len(generators), slot))
                candidates = [each.candidates[slot] for slot in slots]  # in the order of their models
                channel.send(
                    "prompt", id=each.id, candidates=candidates, evidence=each.evidence, too_long=each.too_long
                )


def answers(generator: Generator, questions: Sequence[str]) -> list[dict[str, Any] | None]:
    """Each with the sources that it was shown, and its citations. None for a question that is too long."""
    requests = list(map(Request.of, questions))
    found = generator.answer([Order(each, [derive_seed(generator.options.seed, each.uid)]) for each in requests])

    def described(request: Request, draft: Draft) -> dict[str, Any]:
        cited, invalid = citations(draft["text"], draft["passages"]) if generator.search else ([], [])
        sources = [{"number": number, **request.evidence[number - 1]} for number in draft["passages"] or []]
        own = {"answer": draft["text"], **{name: draft[name] for name in ("model", "finish_reason", "corpus_version")}}
        return own | {"sources": sources, "citations": cited, "invalid_citations": invalid}

    return [described(request, own[0]) if own else None for request, own in zip(requests, found, strict=True)]


def ask(spec: dict[str, Any], channel: Channel) -> list[dict[str, Any] | None]:
    return answers(load(spec["model"], AnswerOptions.parse(spec["options"]), channel), spec["questions"])
