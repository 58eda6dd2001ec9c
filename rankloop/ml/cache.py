"""Keys and values of the rows being sampled, in one tensor that is allocated once."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from rankloop.ml.packing import Group, pack

CPU_BYTES = 2 * 2**30
MAX_ROWS = {"cpu": 64, "cuda": 512}


class RowCache:
    """The rows in use are always the first ones, so that a step computes nothing for a finished row."""

    def __init__(self, model: Any, rows: int, least_rows: int, length: int) -> None:
        config, device = model.config, model.device
        heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        row_bytes = config.num_hidden_layers * 2 * heads * length * head_size * model.dtype.itemsize
        budget = torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else CPU_BYTES
        self.model = model
        self.capacity = max(least_rows, min(rows, MAX_ROWS[device.type], budget // row_bytes))
        shape = (config.num_hidden_layers, 2, self.capacity, heads, length, head_size)
        self.store = torch.zeros(shape, dtype=model.dtype, device=device)
        self.lengths: list[int] = []

    def add(self, prompts: Sequence[list[int]], copies: list[int]) -> Tensor:
        """Read each prompt once and start that many rows from it. Returns the logits, [new rows, vocabulary]."""
        device = self.model.device
        inputs = pack([Group(prompt, []) for prompt in prompts], device).inputs
        layers = []

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
            layers.append(torch.stack([key, value]))
            return inputs["attend"](layer, query, key, value, scale)

        ends = list(accumulate(map(len, prompts)))
        logits = self.model(**inputs | {"attend": attend}, logits_to_keep=torch.tensor(ends, device=device) - 1).logits
        read = torch.stack(layers)
        for prompt, end, count in zip(prompts, ends, copies, strict=True):
            first = len(self.lengths)
            self.store[:, :, first : first + count, :, : len(prompt)] = read[..., end - len(prompt) : end, :]
            self.lengths += [len(prompt)] * count
        return logits[0].repeat_interleave(torch.tensor(copies, device=device), dim=0)

    def step(self, tokens: list[int]) -> Tensor:
        """Append one token to each row. Returns the logits, [rows, vocabulary]."""
        device, count, width = self.model.device, len(tokens), max(self.lengths) + 1
        rows, positions = torch.arange(count, device=device), torch.tensor(self.lengths, device=device)
        mask = (torch.arange(width, device=device) <= positions[:, None])[:, None, None]

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
            keys, values = self.store[layer, :, :count, :, :width]
            keys[rows, :, positions], values[rows, :, positions] = key[:, :, 0], value[:, :, 0]
            # Query heads that share a key head go in as several queries of that head, so no key is copied.
            grouped = query.reshape(count, key.shape[1], -1, query.shape[-1])
            return scaled_dot_product_attention(grouped, keys, values, mask, scale=scale).reshape(query.shape)

        self.lengths = [length + 1 for length in self.lengths]
        ids = torch.tensor(tokens, device=device)[:, None]
        return self.model(input_ids=ids, position_ids=positions[:, None], attend=attend, use_cache=False).logits[:, 0]

    def remove(self, row: int) -> None:
        """Drop a row by moving the last one into its place."""
        length = self.lengths.pop()
        if row < (last := len(self.lengths)):
            self.store[:, :, row, :, :length] = self.store[:, :, last, :, :length]
            self.lengths[row] = length
