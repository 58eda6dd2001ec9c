"""The K-wise reward model: all pairs of a prompt, from all its labelers, share one forward pass and one step.

loss = mean over prompts of  -1/C(K,2) * sum over (better w, worse l) of log sigmoid(r(x, y_w) - r(x, y_l))
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from rankloop.ml.loop import Metrics, Objective, Validation
from rankloop.ml.packing import Group, runs
from rankloop.ml.scoring import measure, rewards
from rankloop.ml.weights import Trainable
from rankloop.ranks import Pair, consensus, pairs
from training.algorithms.answers import SHOWN
from training.algorithms.config import RewardOptions
from training.algorithms.data import Inputs, Record, epoch_batch, require, shuffled, steps_per_epoch

SHIFT_PROMPTS = 2048  # a sample this large gives the mean reward to about 2% of its spread


def margins(scores: Tensor, judged: Sequence[Pair]) -> tuple[Tensor, Tensor]:
    """One prompt's scores, [K], to r(better) - r(worse) and whether it is a tie, both [pairs]."""
    better, worse, tie = torch.tensor(judged, device=scores.device).T
    return scores[better] - scores[worse], tie.bool()


def prompt_loss(scores: Tensor, judged: Sequence[Pair], learn_ties: bool = False) -> Tensor:
    margin, tie = margins(scores, judged)
    tie_loss = -(logsigmoid(margin) + logsigmoid(-margin)) / 2 if learn_ties else torch.zeros_like(margin)
    return torch.where(tie, tie_loss, -logsigmoid(margin)).mean()


def reward_loss(scores: Sequence[Tensor], judged: Sequence[Sequence[Pair]], learn_ties: bool = False) -> Tensor:
    return torch.stack([prompt_loss(s, j, learn_ties) for s, j in zip(scores, judged, strict=True)]).mean()


def accuracy(scores: Sequence[Tensor], judged: Sequence[Sequence[Pair]]) -> float | None:
    """The share of untied pairs that the scores order as the labeler did. Equal scores count a half."""
    strict = torch.cat([margin[~tie] for margin, tie in map(margins, scores, judged)])
    return (strict.sign().mean().item() + 1) / 2 if len(strict) else None


@dataclass(frozen=True)
class Example:
    group: Group
    judged: list[Pair]
    prompt: str
    texts: list[str]


def _by_prompt(scores: Tensor, examples: Sequence[Example]) -> list[Tensor]:
    return list(scores.split([len(example.texts) for example in examples]))


class Reward(Objective):
    def __init__(self, inputs: Inputs, options: RewardOptions) -> None:
        self.inputs, self.source, self.options, self.tokens = inputs, inputs.model, options, inputs.tokens(options)
        self.length = self.source.max_length(options.max_length)
        train, validation = (
            [self._example(record) for record in inputs.records(split) if record["rankings"]]
            for split in ("train", "validation")
        )
        self.train, self.validation = list(filter(None, train)), list(filter(None, validation))
        require(len(self.train), len(train), "rankings")
        self.counts = {
            "train": len(self.train),
            "train_pairs": sum(len(example.judged) for example in self.train),
            "validation": len(self.validation),
            "validation_pairs": sum(len(example.judged) for example in self.validation),
            "too_long": train.count(None) + validation.count(None),
        }
        self.steps = options.epochs * steps_per_epoch(len(self.train), options.batch_size)
        self.scorer = Trainable(self.source.scorer, inputs.compute, options.lora_rank)
        self.trainables = {"reward": self.scorer}

    def _example(self, record: Record) -> Example | None:
        judged = [pair for ranking in record["rankings"] for pair in pairs(ranking["ranks"])]
        if self.options.consensus:
            judged = [pair for pair, _ in consensus(judged)]
        place = {old: new for new, old in enumerate(sorted({i for pair in judged for i in pair[:2]}))}
        texts = [record["responses"][i]["text"] for i in place]
        group = self.source.encoder.group(record["prompt"], texts, self.length)
        judged = [Pair(place[pair.better], place[pair.worse], pair.tie) for pair in judged]
        return Example(group, judged, record["prompt"][-1]["content"], texts) if group else None

    def losses(self, step: int, log: Metrics) -> dict[str, Iterable[Tensor]]:
        examples = epoch_batch(self.train, step, self.options.batch_size, self.options.seed)
        log["prompts"] = len(examples)
        return {"train": self._losses(examples, log)}

    def _losses(self, examples: list[Example], log: Metrics) -> Iterator[Tensor]:
        groups, judged = [example.group for example in examples], [example.judged for example in examples]
        seen: list[Tensor] = []
        for run in runs(groups, self.tokens):
            scores = _by_prompt(rewards(self.scorer.model, groups[run]), examples[run])
            seen += [each.detach() for each in scores]
            yield reward_loss(scores, judged[run], self.options.learn_ties) * len(scores) / len(examples)
        if (share := accuracy(seen, judged)) is not None:
            log["train_accuracy"] = share

    def validate(self) -> Validation:
        examples = self.validation or self.train[:SHOWN]
        scores = _by_prompt(measure(rewards, self.scorer.model, [e.group for e in examples], self.tokens), examples)
        samples = [
            {"prompt": example.prompt, "response": text, "score": score}
            for example, own in zip(examples[:SHOWN], scores, strict=False)
            for text, score in zip(example.texts, own.tolist(), strict=True)
        ]
        if not self.validation:
            return Validation({}, samples)
        judged = [example.judged for example in examples]
        lengths = [torch.tensor([float(len(text)) for text in example.texts]) for example in examples]
        metrics = {
            "loss": reward_loss(scores, judged, self.options.learn_ties).item(),
            "accuracy": accuracy(scores, judged),
            "longer_wins": accuracy(lengths, judged),
        }
        return Validation({name: value for name, value in metrics.items() if value is not None}, samples)

    def export(self, folder: Path) -> None:
        """The loss fixes only differences. Shift so that demonstrations, else the training responses, average 0."""
        demonstrations = (
            self.source.encoder.group(record["prompt"], [d["text"] for d in record["demonstrations"]], self.length)
            for record in self.inputs.records("train")
            if record["demonstrations"]
        )
        groups = list(filter(None, demonstrations)) or [example.group for example in self.train]
        groups = [groups[i] for i in shuffled(len(groups), self.options.seed, "shift")[:SHIFT_PROMPTS]]
        mean = measure(rewards, self.scorer.model, groups, self.tokens).mean().item()
        earlier = getattr(self.source.config, "reward_shift", 0.0)
        self.source.save_scorer(self.scorer.export(), folder, shift=earlier - mean)
