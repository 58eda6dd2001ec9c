"""Beam search and sampling from mixtures of passages. RAG-Token decodes one mixture; RAG-Sequence one passage each."""

import math
import random
from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rankloop.ml.sampling import Sample, Sampling, advance
from retrieval.generators.marginals import Mixture, Reader, marginal

Hypotheses = dict[tuple[int, ...], float]  # answers, with their stop token if it came, and their log-probabilities
CERTAIN = torch.zeros(1)


def _best(found: Hypotheses, count: int) -> Hypotheses:
    return dict(sorted(found.items(), key=lambda each: -each[1])[:count])


class _Batch:
    """Mixtures that are decoded together. Those with fewer passages than others are filled up with a prior of 0."""

    def __init__(self, reader: Reader, mixtures: Sequence[Mixture]) -> None:
        rows = pad_sequence([torch.tensor(each.rows) for each in mixtures], batch_first=True)
        self.network, self.reading = reader.network, reader.memory.of(rows.flatten())
        self.device, self.width = self.reading.mask.device, rows.shape[1]
        self.priors = pad_sequence([each.log_priors.exp() for each in mixtures], batch_first=True).to(self.device)
        self.places = list(range(len(mixtures)))  # of those that are still in the batch
        self.new = torch.tensor(reader.start).expand(len(mixtures), 1, -1)

    def log_probabilities(self) -> Tensor:
        """Of the next token, [mixtures, hypotheses, words]."""
        states = self.network.decode(self.reading, self.new.repeat_interleave(self.width, 0))[:, :, -1]
        logits = self.network.logits(states.flatten(0, 1))
        if self.width == 1:
            return logits.log_softmax(-1, dtype=torch.float32).unflatten(0, states.shape[:2])
        each = logits.softmax(-1, dtype=torch.float32).view(len(self.priors), self.width, -1)
        return torch.bmm(self.priors[:, None], each).log_().view(len(self.priors), states.shape[1], -1)

    def extend(self, tokens: Tensor, parents: Tensor, done: list[bool]) -> Tensor:
        """Both are [mixtures, hypotheses]. Returns those that stay: leaving costs a copy, so they go in groups."""
        self.reading.follow(parents.to(self.device).repeat_interleave(self.width, 0))
        kept = torch.arange(len(done))
        if 4 * sum(done) >= len(done):
            kept = kept[~torch.tensor(done)]
            self.reading.keep((kept[:, None] * self.width + torch.arange(self.width)).flatten())
        self.new, self.priors = tokens[kept, :, None], self.priors[kept]
        self.places = [self.places[i] for i in kept]
        return kept


def beam_search(reader: Reader, mixtures: Sequence[Mixture], beams: int, count: int, limit: int) -> list[Hypotheses]:
    """For each mixture, the `count` likeliest answers that it finds, best first. An empty answer is never one."""
    batch, found = _Batch(reader, mixtures), [Hypotheses() for _ in mixtures]
    scores, said = torch.zeros(len(mixtures), 1), torch.zeros(len(mixtures), 1, 0, dtype=torch.long)
    for step in range(1, limit + 1):
        following = batch.log_probabilities()
        if step == 1:
            following[..., reader.stop] = -torch.inf
        each, words = (x.cpu() for x in following.topk(min(beams + 1, following.shape[2])))
        scores, picks = (scores[..., None] + each).flatten(1).topk(min(2 * beams, each[0].numel()))
        parents, tokens = picks // each.shape[2], words.flatten(1).gather(1, picks)
        rows = torch.arange(len(scores))[:, None]
        said, ended = torch.cat([said[rows, parents], tokens[..., None]], 2), (tokens == reader.stop) | (step == limit)
        for row, place in (ended & (scores > -torch.inf))[:, :beams].nonzero().tolist():
            found[batch.places[row]][tuple(said[row, place].tolist())] = scores[row, place].item()
        scores, picks = scores.masked_fill(ended, -torch.inf).topk(min(beams, scores.shape[1]))
        # A longer answer is never likelier, so a mixture is done once it has enough that beat its best beam.
        beaten = zip(batch.places, scores[:, 0].tolist(), strict=True)
        done = [best == -math.inf or sum(x >= best for x in found[i].values()) >= count for i, best in beaten]
        if all(done):
            break
        scores[torch.tensor(done)] = -torch.inf
        kept = batch.extend(tokens.gather(1, picks), parents.gather(1, picks), done)
        scores, said = scores[kept], said[rows, picks][kept]
    return [_best(own, count) for own in found]


def _rescored(reader: Reader, mixture: Mixture, by_passage: list[Hypotheses], count: int, thorough: bool) -> Hypotheses:
    priors = mixture.log_priors.tolist()
    terms: dict[tuple[int, ...], list[float]] = defaultdict(list)
    for prior, own in zip(priors, by_passage, strict=True):
        for answer, score in own.items():
            terms[answer].append(prior + score)
    fast = {answer: torch.tensor(own).logsumexp(0).item() for answer, own in terms.items()}
    if not thorough:
        return _best(fast, count)
    # Under a passage where it did not come up, an answer has at most the probability that those which did leave over.
    # Only answers that could be among the best even so are scored again.
    left = [math.exp(x) * (1.001 - sum(map(math.exp, own.values()))) for x, own in zip(priors, by_passage, strict=True)]
    floor = math.exp(min(_best(fast, count).values()))
    hopeful = [
        answer
        for answer, score in fast.items()
        if math.exp(score) + sum(x for x, own in zip(left, by_passage, strict=True) if answer not in own) >= floor
    ]
    if len(hopeful) == 1 or len(priors) == 1:
        return _best(fast, count)
    tokens = reader.log_probabilities(mixture.rows, list(map(list, hopeful))).cpu()
    return _best(dict(zip(hopeful, marginal(mixture.log_priors, tokens, by_token=False).tolist(), strict=True)), count)


def sequence_search(
    reader: Reader, mixtures: Sequence[Mixture], beams: int, count: int, limit: int, thorough: bool
) -> list[list[tuple[int, ...]]]:
    """RAG-Sequence: a beam search under each passage, then the answers in the order of their summed probability."""
    alone = [Mixture([row], CERTAIN) for each in mixtures for row in each.rows]
    found = iter(beam_search(reader, alone, beams, beams, limit))
    return [list(_rescored(reader, each, [next(found) for _ in each.rows], count, thorough)) for each in mixtures]


def _sample(reader: Reader, mixtures: Sequence[Mixture], samples: Sequence[list[Sample]], sampling: Sampling) -> None:
    batch, most = _Batch(reader, mixtures), max(map(len, samples))
    while True:
        following = batch.log_probabilities().expand(-1, most, -1)
        going = [
            (row, i, s) for row, at in enumerate(batch.places) for i, s in enumerate(samples[at]) if not s.finished
        ]
        rows, columns, own = map(list, zip(*going, strict=True))
        tokens = torch.zeros(following.shape[:2], dtype=torch.long)
        tokens[rows, columns] = advance(own, following[rows, columns], sampling).cpu()
        if all(done := [all(each.finished for each in samples[at]) for at in batch.places]):
            return
        batch.extend(tokens, torch.arange(most).expand_as(tokens) % batch.new.shape[1], done)


def sample(
    reader: Reader, mixtures: Sequence[Mixture], seeds: Sequence[Sequence[int]], sampling: Sampling, by_token: bool
) -> list[list[Sample]]:
    """One answer per seed. RAG-Sequence draws a passage by its prior, and then all of the answer under that passage."""
    samples = [[Sample([], seed) for seed in own] for own in seeds]
    if by_token:
        _sample(reader, mixtures, samples, sampling)
        return samples
    by_row = defaultdict(list)
    for mixture, own in zip(mixtures, samples, strict=True):
        steps = list(accumulate(mixture.log_priors.exp().tolist()))[:-1]
        for each in own:
            point = random.Random(f"passage {each.seed}").random()
            by_row[mixture.rows[bisect(steps, point) if sampling.temperature else 0]].append(each)
    _sample(reader, [Mixture([row], CERTAIN) for row in by_row], list(by_row.values()), sampling)
    return samples
