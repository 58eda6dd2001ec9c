"""Learning scores from rankings. All pairs of a prompt, from all its labelers, share one forward pass and one step.

loss = mean over prompts of  -1/C(K,2) * sum over (better w, worse l) of log sigmoid(r(x, y_w) - r(x, y_l))
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from rankloop.ml.learning.loop import Metrics, Objective
from rankloop.ml.packing import Group
from rankloop.ranks import Pair
from training.algorithms import figures
from training.algorithms.config import RewardOptions
from training.algorithms.data import Inputs, epoch_batch, steps_per_epoch
from training.algorithms.rankings import Example, Rankings


def prompt_loss(scores: Tensor, judged: Sequence[Pair], learn_ties: bool = False) -> Tensor:
    better, worse, tie = torch.tensor(judged, device=scores.device).T
    margin = scores[better] - scores[worse]
    tie_loss = -(logsigmoid(margin) + logsigmoid(-margin)) / 2 if learn_ties else torch.zeros_like(margin)
    return torch.where(tie.bool(), tie_loss, -logsigmoid(margin)).mean()


def ranking_loss(scores: Sequence[Tensor], judged: Sequence[Sequence[Pair]], learn_ties: bool = False) -> Tensor:
    return torch.stack([prompt_loss(s, j, learn_ties) for s, j in zip(scores, judged, strict=True) if j]).mean()


def by_prompt(scores: Tensor, examples: Sequence[Example]) -> list[Tensor]:
    return list(scores.split([len(example.texts) for example in examples]))


class Preference(Objective):
    def __init__(self, inputs: Inputs, options: RewardOptions) -> None:
        self.inputs, self.options, self.passes = inputs, options, inputs.passes
        self.data = Rankings(inputs, options)
        self.counts, self.largest = self.data.counts, max(example.group.size for example in self.data.train)
        self.steps = options.epochs * steps_per_epoch(len(self.data.train), options.batch_size)

    @abstractmethod
    def scores(self, groups: Sequence[Group]) -> Tensor:
        """[responses]: r(x, y), in one pass."""

    def losses(self, step: int, log: Metrics) -> dict[str, Iterable[Tensor]]:
        examples = epoch_batch(self.data.train, step, self.options.batch_size, self.options.seed)
        log["prompts"] = len(examples)
        return {"train": self._losses(examples, log)}

    def _losses(self, examples: list[Example], log: Metrics) -> Iterator[Tensor]:
        groups, judged = [example.group for example in examples], [example.judged for example in examples]
        seen: list[float] = []
        for run, counts in self.passes.own(groups):
            scores = self.scores(groups[run])
            seen += scores.tolist() if counts else []
            own = by_prompt(scores, examples[run])
            yield ranking_loss(own, judged[run], self.options.learn_ties) * len(own) * counts / len(examples)
        everyone = by_prompt(torch.tensor(self.passes.peers.joined(seen)), examples)
        log |= figures.accuracy(everyone, judged, "train_accuracy", bounds=False)

    def report(self, all_scores: Tensor) -> Metrics:
        """From the scores of all validation responses."""
        examples = self.data.validation
        scores, judged = by_prompt(all_scores, examples), [example.judged for example in examples]
        loss = {"loss": ranking_loss(scores, judged, self.options.learn_ties).item()} if any(judged) else {}
        return {
            **loss,
            **figures.accuracy(scores, judged, "accuracy"),
            **({} if self.data.agreement is None else {"labeler_agreement": self.data.agreement}),
            **figures.accuracy(scores, [example.outside for example in examples], "held_out_accuracy"),
            **figures.length_bias(scores, judged, [example.texts for example in examples]),
            **figures.calibration(scores, judged),
        }
