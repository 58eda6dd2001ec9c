"""RLOO: k responses a prompt. Each one's advantage is its total reward less the mean of the others'."""

from collections.abc import Sequence

import torch
from torch import Tensor

from training.algorithms import ppo_math
from training.algorithms.config import RLOOOptions
from training.algorithms.online import Online, Play


class RLOO(Online[RLOOOptions]):
    def advantages(self, plays: Sequence[Play]) -> Tensor:
        found = []
        for play in plays:
            lengths = [len(response) for response in play["responses"]]
            totals = torch.stack([own.sum() for own in torch.tensor(play["rewards"]).split(lengths)])
            found.append(ppo_math.leave_one_out(totals).repeat_interleave(torch.tensor(lengths)))
        return torch.cat(found)
