"""The formulas of PPO and RLOO, as pure functions. Unless said, a tensor has one entry per response token."""

import torch
from torch import Tensor


def token_rewards(kl: Tensor, lengths: list[int], scores: Tensor, kl_coef: float) -> Tensor:
    """Every token pays for its KL, and the last of each response earns that response's score."""
    return (-kl_coef * kl).index_add_(0, torch.tensor(lengths).cumsum(0) - 1, scores)


def adapted(kl_coef: float, kl: float, target: float, horizons: float) -> float:
    """The controller of Ziegler et al. 2019, compounded so that the price stays positive over any span."""
    return kl_coef * (1 + min(0.2, max(-0.2, kl / target - 1))) ** horizons


def leave_one_out(totals: Tensor) -> Tensor:
    """[responses] of one prompt: each less the mean of the others."""
    return totals - (totals.sum() - totals) / (len(totals) - 1)


def advantages(rewards: Tensor, values: Tensor, gae_lambda: float) -> Tensor:
    """One response: generalised advantage estimation without discount. The value after the last token is 0."""
    errors = rewards + torch.cat([values[1:], values.new_zeros(1)]) - values
    estimates = [0.0]
    for error in reversed(errors.tolist()):
        estimates.append(error + gae_lambda * estimates[-1])
    return torch.tensor(estimates[:0:-1])


def whiten(values: Tensor, among: Tensor) -> Tensor:
    return (values - among.mean()) / (among.std(correction=0) + 1e-8)


def policy_losses(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    return -torch.min(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def value_losses(values: Tensor, old_values: Tensor, returns: Tensor, clip: float) -> Tensor:
    clipped = old_values + (values - old_values).clamp(-clip, clip)
    return torch.max((values - returns) ** 2, (clipped - returns) ** 2) / 2
