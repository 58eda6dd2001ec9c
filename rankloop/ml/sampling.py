"""Responses from a policy. Only the settings given here apply: those saved with a checkpoint are ignored."""

import random
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig

from rankloop.ml.attention import is_packed
from rankloop.ml.cache import RowCache
from rankloop.ml.device import micro_batch_tokens

PLAIN_ROWS = 16


@dataclass(frozen=True)
class Sampling:
    stops: frozenset[int]
    max_new_tokens: int
    temperature: float = 1.0
    top_p: float = 1.0


class Sample:
    """One response. It has its own random numbers, so it does not depend on what is sampled beside it."""

    def __init__(self, prompt: list[int], seed: int) -> None:
        self.prompt = prompt
        self.seed = seed
        self.random = random.Random(seed)
        self.ids: list[int] = []  # with the stop token, if it came
        self.stopped = False
        self.finished = False


def derive_seed(*parts: object) -> int:
    return random.Random(repr(parts)).getrandbits(48)


def draw(logits: Tensor, uniforms: Tensor, temperature: float, top_p: float) -> Tensor:
    """[rows, vocabulary] to one token a row, by inverting the cumulative distribution at `uniforms`."""
    if temperature == 0:
        return logits.argmax(-1)
    probabilities = (logits.float() / temperature).softmax(-1)
    if top_p < 1:
        ordered, order = probabilities.sort(descending=True, stable=True)
        probabilities = probabilities.scatter(-1, order, ordered * (ordered.cumsum(-1) - ordered < top_p))
    cumulative = probabilities.cumsum(-1)
    # A point in (0, total] never lands on a token of probability 0.
    points = (1 - uniforms[:, None]).to(cumulative) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, points).squeeze(-1).clamp_(max=logits.shape[-1] - 1)


def _advance(samples: Sequence[Sample], logits: Tensor, sampling: Sampling) -> Tensor:
    uniforms = torch.tensor([each.random.random() for each in samples], dtype=torch.float64)
    tokens = draw(logits, uniforms, sampling.temperature, sampling.top_p)
    for each, token in zip(samples, tokens.tolist(), strict=True):
        if not each.finished:
            each.ids.append(token)
            each.stopped = token in sampling.stops
            each.finished = each.stopped or len(each.ids) == sampling.max_new_tokens
    return tokens


def _sample_packed(model: Any, groups: list[list[Sample]], sampling: Sampling) -> None:
    """Finished rows leave the batch, and waiting prompts join as rows come free."""
    length = len(groups[-1][0].prompt) + sampling.max_new_tokens
    cache = RowCache(model, sum(map(len, groups)), max(map(len, groups)), length)
    waiting, budget = deque(groups), micro_batch_tokens(model.device)
    active: list[Sample] = []
    while waiting or active:
        joining: list[list[Sample]] = []
        free, tokens = cache.capacity - len(active), 0
        while waiting and len(waiting[0]) <= free and tokens < budget:
            joining.append(waiting.popleft())
            free, tokens = free - len(joining[-1]), tokens + len(joining[-1][0].prompt)
        if joining:
            new = [each for group in joining for each in group]
            _advance(new, cache.add([group[0].prompt for group in joining], [len(g) for g in joining]), sampling)
            active += new
        else:
            _advance(active, cache.step([each.ids[-1] for each in active]), sampling)
        for row in reversed(range(len(active))):
            if active[row].finished:
                cache.remove(row)
                active[row] = active[-1]
                active.pop()


def _sample_plain(model: Any, samples: list[Sample], sampling: Sampling) -> None:
    """transformers keeps the cache, whatever the architecture; the tokens are still drawn here."""

    def choose(_ids: Tensor, logits: Tensor) -> Tensor:
        return torch.full_like(logits, -torch.inf).scatter(-1, _advance(samples, logits, sampling)[:, None], 0.0)

    prompts = [torch.tensor(each.prompt, device=model.device) for each in samples]
    ids, mask = (
        pad_sequence(rows, batch_first=True, padding_side="left")
        for rows in (prompts, [torch.ones_like(prompt) for prompt in prompts])
    )
    stops = sorted(sampling.stops)
    # On the model, since a config passed to generate() has its unset fields filled from the checkpoint's.
    model.generation_config = GenerationConfig(
        max_new_tokens=sampling.max_new_tokens, eos_token_id=stops or None, pad_token_id=0
    )
    model.generate(input_ids=ids, attention_mask=mask, logits_processor=[choose])


@torch.no_grad()
def sample(
    model: Any, prompts: Sequence[list[int]], seeds: Sequence[Sequence[int]], sampling: Sampling
) -> list[list[Sample]]:
    """For each prompt, one response per seed."""
    groups = [[Sample(prompt, seed) for seed in own] for prompt, own in zip(prompts, seeds, strict=True)]
    # Rows of like length waste the least attention.
    by_length = sorted(filter(None, groups), key=lambda group: len(group[0].prompt))
    if not is_packed(model):
        rows = [each for group in by_length for each in group]
        for start in range(0, len(rows), PLAIN_ROWS):
            _sample_plain(model, rows[start : start + PLAIN_ROWS], sampling)
    elif by_length:
        _sample_packed(model, by_length, sampling)
    return groups
