"""An answer's probability, summed over passages (Lewis et al. 2020).

RAG-Sequence   p(y|x) = sum_z p(z|x) * prod_i p(y_i | x, z, y_<i)
RAG-Token      p(y|x) = prod_i sum_z p(z|x) * p(y_i | x, z, y_<i)
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from retrieval.generators.seq2seq import Memory, Network


def marginal(log_priors: Tensor, tokens: Tensor, by_token: bool) -> Tensor:
    """log p(y|x), from log p(z|x), [passages], and log p(y_i|x, z), [passages, answers, tokens], padded with 0."""
    if by_token:
        return (log_priors[:, None, None] + tokens).logsumexp(0).sum(-1)
    return (log_priors[:, None] + tokens.sum(-1)).logsumexp(0)


@dataclass(frozen=True)
class Mixture:
    """Encoded rows, which are one question with each of some passages, and their log-priors."""

    rows: Sequence[int]
    log_priors: Tensor


@dataclass(frozen=True)
class Reader:
    """A generator with the rows that it has encoded. Each is encoded once, whatever is decoded or scored from it."""

    network: Network
    memory: Memory
    start: list[int]  # what every answer begins with
    stop: int

    def log_probabilities(self, rows: Sequence[int], answers: Sequence[list[int]]) -> Tensor:
        """[rows, answers, tokens], 0 past an answer's end."""
        inputs = pad_sequence([torch.tensor([*self.start, *ids[:-1]]) for ids in answers], batch_first=True)
        states = self.network.decode(self.memory.of(torch.tensor(rows)), inputs.expand(len(rows), -1, -1))
        targets = pad_sequence([*map(torch.tensor, answers)], batch_first=True, padding_value=-1).to(states.device)
        real = (targets := targets.expand(len(rows), -1, -1)) >= 0
        logits = self.network.logits(states[:, :, len(self.start) - 1 :][real])
        found = -cross_entropy(logits.float(), targets[real], reduction="none")
        return found.new_zeros(real.shape).masked_scatter(real, found)
