"""Groups, a prompt with its responses, laid out for one forward pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.nn.utils.rnn import pad_sequence

# Attention runs per block of whole groups. A CPU pays for each masked pair of tokens, a GPU for each call.
BLOCK_TOKENS = {"cpu": 128, "cuda": 4096}


@dataclass(frozen=True)
class Group:
    prompt: list[int]
    responses: list[list[int]]

    @property
    def size(self) -> int:
        return len(self.prompt) + self.response_tokens

    @property
    def response_tokens(self) -> int:
        return sum(map(len, self.responses))


@dataclass(frozen=True)
class Batch:
    """A model's arguments, and where the responses lie in its output once rows and tokens are flattened."""

    inputs: dict[str, Any]
    targets: Tensor  # [response tokens]
    before: Tensor  # [response tokens]: the position that predicts each target
    last: Tensor  # [responses]: the position of each response's last token


def runs(groups: Sequence[Group], tokens: int) -> Iterator[slice]:
    """Cut into consecutive runs of at most `tokens`. A larger group is a run of its own: it is never split."""
    start = size = 0
    for end, group in enumerate(groups):
        if size and size + group.size > tokens:
            yield slice(start, end)
            start, size = end, 0
        size += group.size
    if size:
        yield slice(start, len(groups))


def _mask(groups: Sequence[Group], device: torch.device) -> Tensor | None:
    """[tokens, tokens]: a response sees its prompt and its own past. None where that is plain causal attention."""
    if len(groups) == 1 and len(groups[0].responses) <= 1:
        return None
    size = sum(group.size for group in groups)
    mask = torch.zeros(size, size, dtype=torch.bool, device=device)
    start = 0
    for group in groups:
        mask[start : start + group.size, start : start + len(group.prompt)] = True
        start += len(group.prompt)
        for response in group.responses:
            mask[start : start + len(response), start : start + len(response)] = True
            start += len(response)
    return mask.tril_()


class BlockAttention:
    def __init__(self, groups: Sequence[Group], device: torch.device) -> None:
        blocks = [groups[run] for run in runs(groups, BLOCK_TOKENS[device.type])]
        self.sizes = [sum(group.size for group in block) for block in blocks]
        self.masks = [_mask(block, device) for block in blocks]

    def __call__(self, _layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        dtype = query.dtype
        if query.is_cpu:  # where the kernel is nearly twice as fast in fp32 as in bf16
            query, key, value = query.float(), key.float(), value.float()
        # CUDA's kernel for masked attention needs as many key heads as query heads.
        key, value = (x.repeat_interleave(query.shape[1] // x.shape[1], dim=1) for x in (key, value))
        blocks = zip(*(x.split(self.sizes, dim=2) for x in (query, key, value)), self.masks, strict=True)
        outputs = [
            scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None, scale=scale) for q, k, v, mask in blocks
        ]
        # Joined with tokens before heads, the order in which the model reads them.
        return torch.cat([output.transpose(1, 2) for output in outputs], dim=1).to(dtype).transpose(1, 2)


def _batch(inputs: dict[str, Any], groups: Sequence[Group], places: list[tuple[int, int]]) -> Batch:
    """`places` gives, per response, the position of its prompt's last token and of its own first."""
    targets: list[int] = []
    before: list[int] = []
    last: list[int] = []
    for response, (prompt_end, start) in zip((r for group in groups for r in group.responses), places, strict=True):
        targets += response
        before += [prompt_end, *range(start, start + len(response) - 1)]
        last.append(start + len(response) - 1)
    device = inputs["input_ids"].device
    indices = (torch.tensor(values, dtype=torch.long, device=device) for values in (targets, before, last))
    return Batch({**inputs, "use_cache": False}, *indices)


def pack(groups: Sequence[Group], device: torch.device) -> Batch:
    """One row without padding. A prompt stands once, and each response's positions continue from it."""
    ids: list[int] = []
    positions: list[int] = []
    places = []
    for group in groups:
        ids += group.prompt
        positions += range(len(group.prompt))
        prompt_end = len(ids) - 1
        for response in group.responses:
            places.append((prompt_end, len(ids)))
            ids += response
            positions += range(len(group.prompt), len(group.prompt) + len(response))
    inputs = {
        "input_ids": torch.tensor([ids], device=device),
        "position_ids": torch.tensor([positions], device=device),
        "attend": BlockAttention(groups, device),
    }
    return _batch(inputs, groups, places)


def pad(groups: Sequence[Group], device: torch.device) -> Batch:
    """One row per response, padded on the right: exact for every causal architecture."""
    rows = [(group.prompt, response) for group in groups for response in group.responses]
    tokens = [torch.tensor(prompt + response) for prompt, response in rows]
    ids = pad_sequence(tokens, batch_first=True)
    mask = pad_sequence([torch.ones_like(row) for row in tokens], batch_first=True)
    starts = [row * ids.shape[1] + len(prompt) for row, (prompt, _) in enumerate(rows)]
    inputs = {"input_ids": ids.to(device), "attention_mask": mask.to(device)}
    return _batch(inputs, groups, [(start - 1, start) for start in starts])
