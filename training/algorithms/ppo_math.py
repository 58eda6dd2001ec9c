"""PPO's formulas, as pure functions of tensors with one entry per response token."""

import torch
from torch import Tensor


def token_rewards(log_probs: Tensor, reference: Tensor, score: float, kl_coef: float) -> Tensor:
    """One response: every token pays for its KL, and the last one earns the score."""
    rewards = -kl_coef * (log_probs - reference)
    rewards[-1] += score
    return rewards


def advantages(rewards: Tensor, values: Tensor, gae_lambda: float) -> Tensor:
    """One response: generalised advantage estimation without discount. The value after the last token is 0."""
    errors = rewards + torch.cat([values[1:], values.new_zeros(1)]) - values
    estimates = [0.0]
    for error in reversed(errors.tolist()):
        estimates.append(error + gae_lambda * estimates[-1])
    return torch.tensor(estimates[:0:-1])


def whiten(values: Tensor) -> Tensor:
    return (values - values.mean()) / (values.std(correction=0) + 1e-8)


def policy_losses(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    return -torch.min(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def value_losses(values: Tensor, old_values: Tensor, returns: Tensor, clip: float) -> Tensor:
    clipped = old_values + (values - old_values).clamp(-clip, clip)
    return torch.max((values - returns) ** 2, (clipped - returns) ** 2) / 2
