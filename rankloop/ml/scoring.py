"""What a model says about responses: log-probabilities, values and rewards, in fp32 and in the order given."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from rankloop.ml.attention import is_packed
from rankloop.ml.packing import Batch, Group, pack, pad, runs


def lay_out(model: Any, groups: Sequence[Group]) -> Batch:
    return (pack if is_packed(model) else pad)(groups, model.device)


def log_probabilities(logits: Tensor, targets: Tensor, temperature: float = 1.0) -> Tensor:
    """[tokens, vocabulary] and [tokens] to [tokens]."""
    logits = logits.float() if temperature == 1 else logits.float() / temperature
    return -cross_entropy(logits, targets, reduction="none")


def token_log_probabilities(model: Any, groups: Sequence[Group], temperature: float = 1.0) -> Tensor:
    """[response tokens]"""
    batch = lay_out(model, groups)
    if is_packed(model):
        logits = model(**batch.inputs, logits_to_keep=batch.before).logits.squeeze(0)
    else:
        logits = model(**batch.inputs).logits.flatten(0, 1)[batch.before]
    return log_probabilities(logits, batch.targets, temperature)


def _head(model: Any, batch: Batch, positions: Tensor) -> Tensor:
    hidden = model.base_model(**batch.inputs).last_hidden_state.flatten(0, 1)[positions]
    return model.score(hidden.float()).squeeze(-1) + getattr(model.config, "reward_shift", 0.0)


def token_values(model: Any, groups: Sequence[Group]) -> Tensor:
    """[response tokens]: the scalar head in the state from which each token is chosen."""
    batch = lay_out(model, groups)
    return _head(model, batch, batch.before)


def rewards(model: Any, groups: Sequence[Group]) -> Tensor:
    """[responses]: the scalar head at each response's last token, its stop token."""
    batch = lay_out(model, groups)
    return _head(model, batch, batch.last)


@torch.no_grad()
def measure(function: Any, model: Any, groups: Sequence[Group], tokens: int, **arguments: float) -> Tensor:
    """One of the functions above over any number of groups, `tokens` at a time, with the result on the CPU."""
    return torch.cat([function(model, groups[run], **arguments) for run in runs(groups, tokens)]).cpu()
