"""Responses from a policy. Only the settings given here apply: those saved with a checkpoint are ignored."""

import random
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig

from rankloop.ml.device import micro_batch_tokens
from rankloop.ml.forward.cache import PromptCache, Row
from rankloop.ml.forward.network import is_packed
from rankloop.ml.parallel.fsdp import while_whole
from rankloop.ml.parallel.peers import Peers

PLAIN_ROWS = 16
WORD_BLOCK = 128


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
        self.log_probs: list[float] = []  # of each id, at the sampling temperature
        self.stopped = False
        self.finished = False


def _invert(weights: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
    """The place in each row where this share of its total is reached, and the share of that place's own weight."""
    cumulative = weights.cumsum(-1)
    points = shares * cumulative[:, -1:]  # a point in (0, total] never lands on a weight of 0
    places = torch.searchsorted(cumulative, points).clamp_(max=weights.shape[1] - 1)
    return places, (1 - (cumulative.gather(1, places) - points) / weights.gather(1, places)).clamp_(1e-9, 1)


def draw(logits: Tensor, uniforms: Tensor, temperature: float, top_p: float) -> tuple[Tensor, Tensor]:
    """One token a row, by inverting the cumulative distribution at `uniforms`, and its log-probability before top_p."""
    if temperature == 0:
        return logits.argmax(-1), logits.new_zeros(len(logits))
    logits = logits.contiguous().float()
    probabilities = allowed = (logits if temperature == 1 else logits / temperature).softmax(-1)
    if top_p < 1:
        ordered, order = probabilities.sort(descending=True, stable=True)
        allowed = probabilities.scatter(-1, order, ordered * (ordered.cumsum(-1) - ordered < top_p))
    # First a block of words, then a word in it: a running sum over the whole vocabulary is slow.
    blocks = pad(allowed, (0, extra)) if (extra := -allowed.shape[1] % WORD_BLOCK) else allowed
    blocks = blocks.unflatten(1, (-1, WORD_BLOCK))
    block, within = _invert(blocks.sum(-1), (1 - uniforms[:, None]).float().to(logits.device))
    tokens = block * WORD_BLOCK + _invert(blocks[torch.arange(len(blocks)), block[:, 0]], within)[0]
    return tokens.squeeze(-1), probabilities.gather(-1, tokens).squeeze(-1).log()


def advance(samples: Sequence[Sample], logits: Tensor, sampling: Sampling) -> Tensor:
    uniforms = torch.tensor([each.random.random() for each in samples], dtype=torch.float64)
    tokens, log_probs = draw(logits, uniforms, sampling.temperature, sampling.top_p)
    for each, token, log_prob in zip(samples, tokens.tolist(), log_probs.tolist(), strict=True):
        if not each.finished:
            each.ids.append(token)
            each.log_probs.append(log_prob)
            each.stopped = token in sampling.stops
            each.finished = each.stopped or len(each.ids) == sampling.max_new_tokens
    return tokens


def _sample_packed(model: Any, groups: list[list[Sample]], sampling: Sampling, budget: int) -> None:
    """Finished samples leave the batch, and waiting prompts join as slots come free."""
    most = max(map(len, groups))
    cache = PromptCache(model, len(groups), most, len(groups[-1][0].prompt) + most * sampling.max_new_tokens)
    waiting = deque(groups)
    active: list[list[Sample]] = []
    joining: list[list[Sample]] = []
    while waiting or active:
        # A pass costs much the same for one short prompt as for several, so they wait for a quarter of the slots.
        # Once they join, they do so until every slot is taken.
        free = cache.capacity - len(active) if joining or 4 * len(active) <= 3 * cache.capacity else 0
        joining, tokens = [], 0
        while waiting and len(joining) < free and tokens < budget:
            joining.append(waiting.popleft())
            tokens += len(joining[-1][0].prompt)
        if joining:
            samples = [each for group in joining for each in group]
            rows = [row for row, group in enumerate(joining) for _ in group]
            logits = cache.add([group[0].prompt for group in joining])[rows]
            active += joining
        else:
            going = [(slot, i, s) for slot, group in enumerate(active) for i, s in enumerate(group) if not s.finished]
            samples = [each for _, _, each in going]
            logits = cache.step([Row(slot, i, s.ids[-1], len(s.prompt) + len(s.ids) - 1) for slot, i, s in going])
        advance(samples, logits, sampling)
        for slot in reversed(range(len(active))):
            if all(each.finished for each in active[slot]):
                cache.remove(slot)
                active[slot] = active[-1]
                active.pop()


def _sample_plain(model: Any, samples: list[Sample], sampling: Sampling) -> None:
    """transformers keeps the cache, whatever the architecture; the tokens are still drawn here."""

    def choose(_ids: Tensor, logits: Tensor) -> Tensor:
        return torch.full_like(logits, -torch.inf).scatter(-1, advance(samples, logits, sampling)[:, None], 0.0)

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
    # Under FSDP it would wait for the other processes at each token, though the weights are whole here.
    model.generate(input_ids=ids, attention_mask=mask, logits_processor=[choose], synced_gpus=False)


@torch.no_grad()
def sample(
    model: Any, prompts: Sequence[list[int]], seeds: Sequence[Sequence[int]], sampling: Sampling, tokens: int = 0
) -> list[list[Sample]]:
    """For each prompt, one response per seed. Prompts are read about `tokens` at a time; 0 suits the device."""
    groups = [[Sample(prompt, seed) for seed in own] for prompt, own in zip(prompts, seeds, strict=True)]
    # Rows of like length waste the least attention.
    by_length = sorted(filter(None, groups), key=lambda group: len(group[0].prompt))
    if not is_packed(model):
        rows = [each for group in by_length for each in group]
        for start in range(0, len(rows), PLAIN_ROWS):
            _sample_plain(model, rows[start : start + PLAIN_ROWS], sampling)
    elif by_length:
        _sample_packed(model, by_length, sampling, tokens or micro_batch_tokens(model.device))
    return groups


def sample_among(
    peers: Peers, model: Any, prompts: Sequence[list[int]], seeds: Sequence[Sequence[int]], how: Sampling, tokens: int
) -> list[list[Sample]]:
    """`sample`, with the prompts divided among the processes. Each gets all responses."""
    own = peers.share([1] * len(prompts))
    found = while_whole(model, lambda: sample(model, prompts[own], seeds[own], how, tokens))
    if peers.size == 1:
        return found
    groups = [[Sample(prompt, seed) for seed in each] for prompt, each in zip(prompts, seeds, strict=True)]
    drawn = peers.joined([(x.ids, x.log_probs, x.stopped) for group in found for x in group])
    for each, (ids, log_probs, stopped) in zip((x for group in groups for x in group), drawn, strict=True):
        each.ids, each.log_probs, each.stopped, each.finished = ids, log_probs, stopped, True
    return groups
