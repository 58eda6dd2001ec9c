"""Lets a caller decide, for one forward pass of a stock transformers model, which tokens see which.

A model loaded with `attn_implementation=NAME` builds no mask and keeps no cache. Each layer hands its queries, keys
and values to the `attend` argument of the call, which packing and sampling each supply.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from transformers import AttentionInterface

NAME = "rankloop"

# (layer, query, key, value, scale) to output; each tensor is [rows, heads, tokens, head size].
Attend = Callable[[int, Tensor, Tensor, Tensor, float | None], Tensor]

# Here a token's output depends on nothing but its position and the tokens that it attends to. A test checks each.
PACKED_TYPES = ("gemma", "gpt2", "llama", "mistral", "qwen2", "qwen3")


def can_pack(config: Any) -> bool:
    rope = (getattr(config, "rope_parameters", None) or {}).get("rope_type")
    return (
        config.model_type in PACKED_TYPES
        and not getattr(config, "sliding_window", None)
        and not getattr(config, "use_bidirectional_attention", None)
        and rope not in ("dynamic", "longrope")  # their frequencies depend on the longest row in the batch
    )


def is_packed(model: Any) -> bool:
    return model.config._attn_implementation == NAME


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: None, *, attend: Attend, **kwargs: Any
) -> tuple[Tensor, None]:
    return attend(module.layer_idx, query, key, value, kwargs.get("scaling")).transpose(1, 2), None


AttentionInterface.register(NAME, _attention)
