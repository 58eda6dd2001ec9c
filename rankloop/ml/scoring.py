"""What a model says about responses: log-probabilities, values and rewards, in fp32 and in the order given."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from rankloop.ml.forward import network
from rankloop.ml.forward.kernels import TargetLogProbabilities
from rankloop.ml.packing import Group, pack
from rankloop.ml.parallel.fsdp import one_pass

Reading = tuple[list[int], int]  # a sequence, and how many of its last tokens are read


def _choices(groups: Sequence[Group]) -> list[Reading]:
    """The places from which each response token is chosen."""
    return [(prompt + response[:-1], len(response)) for group in groups for prompt, response in group.turns]


def padded_rows(device: torch.device, **columns: Sequence[list[int]]) -> dict[str, Tensor]:
    columns["attention_mask"] = [[1] * len(row) for row in columns["input_ids"]]
    return {
        name: pad_sequence([*map(torch.tensor, rows)], batch_first=True).to(device) for name, rows in columns.items()
    }


def _padded(module: Any, readings: list[Reading]) -> Tensor:
    """A stock module's first output, from rows padded on the right: exact for every causal architecture."""
    inputs = padded_rows(module.device, input_ids=[ids for ids, _ in readings])
    width = inputs["input_ids"].shape[1]
    places = [row * width + i for row, (ids, n) in enumerate(readings) for i in range(len(ids) - n, len(ids))]
    return module(**inputs, use_cache=False)[0].flatten(0, 1)[places].float()


def _states(model: Any, readings: list[Reading]) -> Tensor:
    if not network.is_packed(model):
        return _padded(model.base_model, readings)
    tree = pack([ids for ids, _ in readings])
    return network.states(
        model, tree, [i for path, (_, n) in zip(tree.paths, readings, strict=True) for i in path[-n:]]
    )


@one_pass
def token_log_probabilities(model: Any, groups: Sequence[Group], temperature: float = 1.0) -> Tensor:
    """[response tokens]"""
    targets = torch.tensor([i for group in groups for _, ids in group.turns for i in ids], device=model.device)
    if not network.is_packed(model):
        return -cross_entropy(_padded(model, _choices(groups)) / temperature, targets, reduction="none")
    unembedding = model.lm_head.weight
    states = (_states(model, _choices(groups)) / temperature).to(unembedding.dtype)
    # Detached, a weight tells the kernel that no gradient will be asked for.
    return TargetLogProbabilities.apply(
        states, unembedding if torch.is_grad_enabled() else unembedding.detach(), targets
    )


def response_log_probabilities(model: Any, groups: Sequence[Group]) -> Tensor:
    """[responses]"""
    lengths = [len(response) for group in groups for _, response in group.turns]
    return torch.stack([each.sum() for each in token_log_probabilities(model, groups).split(lengths)])


def _head(model: Any, readings: list[Reading]) -> Tensor:
    return model.score(_states(model, readings)).squeeze(-1) + getattr(model.config, "reward_shift", 0.0)


@one_pass
def token_values(model: Any, groups: Sequence[Group]) -> Tensor:
    """[response tokens]: the scalar head in the state from which each token is chosen."""
    return _head(model, _choices(groups))


@one_pass
def rewards(model: Any, groups: Sequence[Group]) -> Tensor:
    """[responses]: the scalar head at each response's last token, its stop token; or an encoder's own head."""
    turns = [turn for group in groups for turn in group.turns]
    if hasattr(model, "score"):
        return _head(model, [(prompt + response, 1) for prompt, response in turns])
    columns = {"input_ids": [prompt + response for prompt, response in turns]}
    if getattr(model.config, "type_vocab_size", 0) > 1:
        columns["token_type_ids"] = [[0] * len(prompt) + [1] * len(response) for prompt, response in turns]
    return model(**padded_rows(model.device, **columns)).logits[:, 0] + getattr(model.config, "reward_shift", 0.0)
