"""All figures of one generator. This is what an evaluation's subprocess calls."""

import json
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from rankloop.ml.device import Compute, micro_batch_tokens
from rankloop.ml.loading import Source
from rankloop.ml.packing import Group
from rankloop.ml.passes import Passes
from rankloop.ml.process import Channel
from rankloop.ml.rewarding import Scorer
from rankloop.ml.scoring import token_log_probabilities
from rankloop.ml.seeds import derive_seed
from retrieval.generators import candidates
from retrieval.generators.base import Generator, Order, Request
from retrieval.generators.chat import Chat
from training.algorithms.pretraining import held_out_blocks
from training.evaluating import metrics, tasks
from training.evaluating.options import TASKS, EvaluationOptions

BLOCK, BLOCKS = 128, 64  # of text, for perplexity
SAMPLES = 3


def _kl(chat: Chat, orders: list[Order], reference: str, compute: Compute, passes: Passes) -> dict[str, float]:
    """Nats per response. There is none between models that read different tokens."""
    samples, source = [each for order in orders for each in order.samples], Source(reference)
    if source.location == chat.source.location:
        return {"kl": 0.0}
    if not samples or not source.reads_like(chat.source):
        return {}
    groups = [Group(each.prompt, [each.ids]) for each in samples]
    theirs = passes.measure(token_log_probabilities, compute.place(source.policy()), groups).sum().item()
    return {"kl": (sum(sum(each.log_probs) for each in samples) - theirs) / len(samples)}


def _on_prompts(
    generator: Generator, rows: list[Any], spec: dict[str, Any], compute: Compute, passes: Passes
) -> tasks.Outcome:
    seed = generator.options.seed
    orders = [Order(Request(0, x["uid"], x["messages"], x["evidence"]), [derive_seed(seed, x["uid"])]) for x in rows]
    answers = generator.answer(orders)
    written = [(order.request, own[0]["text"]) for order, own in zip(orders, answers, strict=True) if own]
    texts = [text for _, text in written]
    found: dict[str, float] = {"too_long": answers.count(None)} if None in answers else {}
    if spec["reward_model"]:
        asked = [(request.asked, [text]) for request, text in written]
        scores = [own[0] for own in Scorer(spec["reward_model"], compute)(asked) if own]
        found |= {"reward": fmean(scores)} if scores else {}
        found |= {"reward_margin": 1.96 * stdev(scores) / len(scores) ** 0.5} if len(scores) > 1 else {}
    if spec["reference"] and isinstance(generator, Chat):
        found |= _kl(generator, orders, spec["reference"], compute, passes)
    found |= {"length": fmean(len(metrics.tokens(text)) for text in texts)} if texts else {}
    return found | metrics.distinct_3(texts), [own[0]["text"] if own else "" for own in answers]


def _perplexity(chat: Chat, text: dict[str, Any], passes: Passes) -> dict[str, float]:
    """Of a text that a run has trained on, only the end that runs hold out."""
    ids, size = chat.encoder.text(text["text"]), chat.source.max_length(BLOCK)
    blocks = [ids[start : start + size] for start in range(0, len(ids) - 1, size)]
    unseen = held_out_blocks(len(ids) // size) if text["trained_on"] else BLOCKS
    if not (groups := [Group(block[:1], [block[1:]]) for block in blocks[max(0, len(blocks) - unseen) :]]):
        return {}
    return {"perplexity": passes.measure(token_log_probabilities, chat.model, groups).mean().neg().exp().item()}


def evaluate(spec: dict[str, Any], channel: Channel) -> dict[str, Any]:
    """The test prompts are answered by sampling at temperature 1, as PPO does; the tasks as the settings say."""
    options, data = EvaluationOptions.parse(spec["options"]), json.loads(Path(spec["data"]).read_text())
    compute = Compute.choose(options.precision, options.device)
    generator, passes = candidates.load(spec["model"], options, channel), Passes(micro_batch_tokens(compute.device))
    figures, samples = dict[str, float](), dict[str, Any]()
    for task, items in data.items():
        channel.progress(f"{spec['model']['name']}: {TASKS.get(task, ['Test prompts'])[0]}")
        if task == "prompts":
            sampler = candidates.load(spec["model"], replace(options, temperature=1, top_p=1, beams=0), channel)
            found, texts = _on_prompts(sampler, items, spec, compute, passes)
        elif task == "text":
            found, texts = _perplexity(generator, items, passes) if isinstance(generator, Chat) else {}, []
        else:
            found, texts = tasks.perform(generator, task, items)
        figures |= {f"{task}.{name}": value for name, value in found.items()}
        if task not in ("prompts", "text"):  # a test prompt is its user's, who may have it erased
            samples[task] = [[item["text"], text] for item, text in zip(items[:SAMPLES], texts, strict=False)]
    return {"figures": figures, "samples": samples}
