"""Attention over a packed tree, in blocks of queries. A block reads only the keys that some query in it sees."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from rankloop.ml.packing import Tree

# A CPU pays for each masked pair of tokens, a GPU for each call.
CPU_BLOCK, GPU_BLOCK = 128, 1024


def additive(seen: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros_like(seen, dtype=dtype).masked_fill_(~seen, -torch.inf)


@dataclass(frozen=True)
class Block:
    queries: slice
    keys: Tensor
    mask: Tensor  # [queries, keys], added to the scores


def plan(tree: Tree, queries: Tensor, window: int | None, like: Tensor) -> list[Block]:
    size, blocks = CPU_BLOCK if like.is_cpu else GPU_BLOCK, []
    for start in range(0, len(queries), size):
        own = queries[start : start + size, None]
        keys = torch.arange(int(own[-1]) + 1)
        keys = keys[tree.ends[keys] > own[0]]
        seen = (keys <= own) & (own < tree.ends[keys])
        if window:
            seen &= tree.positions[own] - tree.positions[keys] < window
        used = seen.any(0)
        mask = additive(seen[:, used].to(like.device), like.dtype)
        blocks.append(Block(slice(start, start + len(own)), keys[used].to(like.device), mask))
    return blocks


def fused(query: Tensor, key: Tensor, value: Tensor, blocks: list[Block], scale: float) -> Tensor:
    """With torch's kernel, which under a mask needs as many key heads as query heads."""
    key, value = (x.repeat_interleave(query.shape[1] // x.shape[1], dim=1) for x in (key, value))
    outputs = []
    for block in blocks:
        q, k, v = (x.transpose(0, 1)[None] for x in (query[block.queries], key[block.keys], value[block.keys]))
        outputs.append(scaled_dot_product_attention(q, k, v, block.mask, scale=scale)[0].transpose(0, 1))
    return torch.cat(outputs)


def _fold(x: Tensor, heads: int) -> Tensor:
    """[tokens, all heads, size] to [key heads, tokens, the query heads of each, size], so that no key is repeated."""
    return x.unflatten(1, (heads, -1)).transpose(0, 1)


def _weights(query: Tensor, key: Tensor, block: Block) -> Tensor:
    scores = torch.bmm(query, key.mT)
    scores.unflatten(1, (len(block.mask), -1)).add_(block.mask[:, None])
    return scores.softmax(-1)


class ByProducts(torch.autograd.Function):
    """The same as `fused`, from plain matrix products: torch's CPU kernel is slow under a mask, and slower in bf16."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, blocks: list[Block], scale: float) -> Tensor:
        output, heads = query.new_empty(query.shape), key.shape[1]
        query = _fold(query, heads).clone(memory_format=torch.contiguous_format).mul_(scale)
        key, value = (x.transpose(0, 1).contiguous() for x in (key, value))
        for block in blocks:
            own = query[:, block.queries]
            weights = _weights(own.flatten(1, 2), key.index_select(1, block.keys), block)
            _fold(output, heads)[:, block.queries] = torch.bmm(weights, value.index_select(1, block.keys)).view_as(own)
        ctx.save_for_backward(query, key, value)
        ctx.blocks, ctx.scale = blocks, scale
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        query, key, value = ctx.saved_tensors
        to_query, heads = grad.new_empty(grad.shape), len(key)
        to_key, to_value = torch.zeros_like(key), torch.zeros_like(value)
        grad = _fold(grad, heads).contiguous()
        for block in ctx.blocks:
            own, own_grad = query[:, block.queries].flatten(1, 2), grad[:, block.queries].flatten(1, 2)
            keys = key.index_select(1, block.keys)
            weights = _weights(own, keys, block)
            to_weights = torch.bmm(own_grad, value.index_select(1, block.keys).mT)
            to_scores = torch.ops.aten._softmax_backward_data(to_weights, weights, -1, weights.dtype)
            _fold(to_query, heads)[:, block.queries] = torch.bmm(to_scores, keys).unflatten(1, (len(block.mask), -1))
            to_key.index_add_(1, block.keys, torch.bmm(to_scores.mT, own))
            to_value.index_add_(1, block.keys, torch.bmm(weights.mT, own_grad))
        return to_query.mul_(ctx.scale), to_key.transpose(0, 1), to_value.transpose(0, 1), None, None


class TreeAttention:
    """Each token sees the tokens that lead to it. The queries are those of all tokens, or of those in `read`."""

    def __init__(self, tree: Tree, read: Tensor) -> None:
        self.tree, self.read = tree, read
        self.plans: dict[tuple[int, int | None], list[Block]] = {}

    def __call__(self, _: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None) -> Tensor:
        if (kind := (len(query), window)) not in self.plans:
            queries = torch.arange(len(key)) if len(query) == len(key) else self.read
            self.plans[kind] = plan(self.tree, queries, window, query)
        return (ByProducts.apply if query.is_cpu else fused)(query, key, value, self.plans[kind], scale)
