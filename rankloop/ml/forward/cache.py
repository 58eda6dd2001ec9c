"""Keys and values of the prompts being answered, in one tensor that is allocated once.

A prompt has one slot. Its tokens stand there once, and after them those of all its samples as they come, each marked
with its owner. So one step reads a prompt's keys once, however many samples it has.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from rankloop.ml.forward import network
from rankloop.ml.forward.attention import TreeAttention, additive
from rankloop.ml.packing import pack

BYTES = 2 * 2**30  # where the device does not say what is free
MAX_ROWS = {"cpu": 256, "mps": 256, "cuda": 512}
EVERYONE, NOBODY = -1, -2


class Row(NamedTuple):
    slot: int
    owner: int  # which of the prompt's samples
    token: int
    position: int


class PromptCache:
    """The slots in use are always the first ones."""

    def __init__(self, model: Any, prompts: int, samples: int, length: int) -> None:
        config, device = model.config, model.device
        heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        slot_bytes = config.num_hidden_layers * 2 * heads * length * head_size * model.dtype.itemsize
        budget = BYTES
        if device.type == "cuda":  # what torch holds in reserve is free too
            budget = (torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()) // 2
        self.model, self.samples, self.sharing = model, samples, config.num_attention_heads // heads
        self.capacity = max(1, min(prompts, MAX_ROWS[device.type] // samples, budget // slot_bytes))
        shape = (config.num_hidden_layers, 2, self.capacity, heads, length, head_size)
        self.store = torch.zeros(shape, dtype=model.dtype, device=device)
        self.owners = torch.full((self.capacity, length), NOBODY)
        self.positions = torch.zeros_like(self.owners)
        self.lengths: list[int] = []

    def _logits(self, states: Tensor) -> Tensor:
        return self.model.lm_head(states.to(self.store.dtype))

    def _write(self, layer: int, slots: Tensor, columns: Tensor, key: Tensor, value: Tensor) -> None:
        self.store[layer, 0][slots, :, columns], self.store[layer, 1][slots, :, columns] = key, value

    def add(self, prompts: Sequence[list[int]]) -> Tensor:
        """Read prompts into the next slots. Returns the logits, [prompts, vocabulary]."""
        tree = pack(prompts)
        spots = [(s, c, place) for s, path in enumerate(tree.paths, len(self.lengths)) for c, place in enumerate(path)]
        slots, columns, places = torch.tensor(spots).T
        self.owners[slots, columns], self.positions[slots, columns] = EVERYONE, columns
        self.lengths += map(len, prompts)
        read, order = torch.tensor([path[-1] for path in tree.paths]).unique(return_inverse=True)
        slots, columns, places, order = (x.to(self.store.device) for x in (slots, columns, places, order))
        attention = TreeAttention(tree, read)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None) -> Tensor:
            self._write(layer, slots, columns, key[places], value[places])
            return attention(layer, query, key, value, scale, window)

        return self._logits(network.forward(self.model, tree.ids, tree.positions, attend, read)[order])

    def step(self, rows: Sequence[Row]) -> Tensor:
        """Append one token to each of these samples. Returns the logits, [rows, vocabulary]."""
        free = []
        for row in rows:
            free.append(self.lengths[row.slot])
            self.lengths[row.slot] += 1
        (slots, owners, ids, positions), columns = torch.tensor(rows).T, torch.tensor(free)
        self.owners[slots, columns], self.positions[slots, columns] = owners, positions
        count, width, device = len(self.lengths), max(self.lengths), self.store.device
        here = torch.zeros(count, self.samples, dtype=torch.long).index_put_((slots, owners), positions)
        slots, owners, columns = (x.to(device) for x in (slots, owners, columns))
        # The samples of a prompt, and the query heads that share a key head, go in as several queries of that head.
        queries = self.store.new_zeros(count, self.store.shape[3], self.samples, self.sharing, self.store.shape[5])

        @cache
        def mask(window: int | None) -> Tensor:
            marks = self.owners[:count, None, :width]
            seen = (marks == EVERYONE) | (marks == torch.arange(self.samples)[:, None])
            if window:
                seen &= here[..., None] - self.positions[:count, None, :width] < window
            return additive(seen.to(device), self.store.dtype).repeat_interleave(self.sharing, dim=1)[:, None]

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None) -> Tensor:
            self._write(layer, slots, columns, key, value)
            queries[slots, :, owners] = query.unflatten(1, (-1, self.sharing))
            keys, values = self.store[layer, :, :count, :, :width]
            found = scaled_dot_product_attention(queries.flatten(2, 3), keys, values, mask(window), scale=scale)
            return found.unflatten(2, (self.samples, -1))[slots, :, owners].flatten(1, 2)

        return self._logits(network.forward(self.model, ids, positions, attend))

    def remove(self, slot: int) -> None:
        """Free a slot by moving the last one into its place."""
        length = self.lengths.pop()
        if slot < (last := len(self.lengths)):
            self.store[:, :, slot, :, :length] = self.store[:, :, last, :, :length]
            self.owners[slot], self.positions[slot] = self.owners[last], self.positions[last]
            self.lengths[slot] = length
        self.owners[last] = NOBODY
