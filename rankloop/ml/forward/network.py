"""The forward pass of the common decoders over one packed row, on the modules of a stock transformers model.

It leaves attention to its caller, and computes the last layer only for the tokens that are read. The residual stream
and the norms are in fp32 whatever the weights are. Other architectures run their own forward pass on padded rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, rms_norm
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.pytorch_utils import Conv1D

from rankloop.ml.forward.attention import TreeAttention
from rankloop.ml.forward.kernels import ACTIVATIONS, Gate, RMSNorm, Rotary, project
from rankloop.ml.packing import Tree, pack
from rankloop.ml.parallel.fsdp import is_sharded

# (layer, query, key, value, scale, sliding window) to output; each tensor is [tokens, heads, head size].
Attend = Callable[[int, Tensor, Tensor, Tensor, float, int | None], Tensor]

PACKED_TYPES = ("gemma", "gpt2", "llama", "mistral", "qwen2", "qwen3")


class _Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return project(x, self.weight, self.bias)


class _Turned(_Linear):
    """In place of GPT-2's Conv1D, whose weight is [in, out]: that way round, products with few rows are slow."""


def _activation(config: Any) -> str:
    return config.activation_function if config.model_type == "gpt2" else config.hidden_act


@dataclass
class _Pass:
    config: Any
    dtype: torch.dtype
    attend: Attend
    angles: tuple[Tensor, ...] = ()

    def norm(self, module: Any, x: Tensor) -> Tensor:
        x, weight = x.float(), module.weight.float()
        if isinstance(module, nn.LayerNorm):
            return layer_norm(x, weight.shape, weight, module.bias.float(), module.eps)
        weight, epsilon = weight + 1 if self.config.model_type == "gemma" else weight, self.config.rms_norm_eps
        return RMSNorm.apply(x, weight, epsilon) if x.is_cpu else rms_norm(x, weight.shape, weight, epsilon)

    def gpt2(self, index: int, layer: Any, x: Tensor, read: Tensor | slice) -> Tensor:
        own = layer.attn
        parts = own.c_attn(self.norm(layer.ln_1, x).to(self.dtype)).unflatten(1, (3, -1, own.head_dim))
        query, key, value = parts.unbind(1)
        x = x[read] + own.c_proj(self.attend(index, query[read], key, value, own.scaling, None).flatten(1))
        activation, _ = ACTIVATIONS[_activation(self.config)]
        return x + layer.mlp.c_proj(activation(layer.mlp.c_fc(self.norm(layer.ln_2, x).to(self.dtype))))

    def llama(self, index: int, layer: Any, x: Tensor, read: Tensor | slice) -> Tensor:
        own, mlp = layer.self_attn, layer.mlp
        normed = self.norm(layer.input_layernorm, x).to(self.dtype)
        query, key, value = (
            each.contiguous().unflatten(1, (-1, own.head_dim))
            for each in (own.q_proj(normed[read]), own.k_proj(normed), own.v_proj(normed))
        )
        if hasattr(own, "q_norm"):
            query, key = self.norm(own.q_norm, query).to(self.dtype), self.norm(own.k_norm, key).to(self.dtype)
        query, key = Rotary.apply(query, *(each[read] for each in self.angles)), Rotary.apply(key, *self.angles)
        window = getattr(self.config if self.config.model_type == "mistral" else own, "sliding_window", None)
        x = x[read] + own.o_proj(self.attend(index, query, key, value, own.scaling, window).flatten(1))
        normed = self.norm(layer.post_attention_layernorm, x).to(self.dtype)
        gated = Gate.apply(mlp.gate_proj(normed), mlp.up_proj(normed), ACTIVATIONS[_activation(self.config)])
        return x + mlp.down_proj(gated)


def forward(model: Any, ids: Tensor, positions: Tensor, attend: Attend, read: Tensor | None = None) -> Tensor:
    """The final states in fp32, of all tokens or of those in `read`, which is in ascending order."""
    body, embedding = model.base_model, model.get_input_embeddings()
    x = embedding(ids.to(embedding.weight.device))
    own, positions = _Pass(model.config, x.dtype, attend), positions.to(x.device)
    if model.config.model_type == "gpt2":
        x, step, layers, last_norm = x.float() + body.wpe(positions), own.gpt2, body.h, body.ln_f
    else:
        cos, sin = (each[0, :, None] for each in body.rotary_emb(x, positions[None]))
        own.angles = cos, sin[..., : sin.shape[-1] // 2]
        x, step, layers, last_norm = x.float(), own.llama, body.layers, body.norm
    run: Any = partial(checkpoint, step, use_reentrant=False) if recomputes(model) and torch.is_grad_enabled() else step
    sharded = is_sharded(model)
    for index, layer in enumerate(layers):
        rows = read.to(x.device) if read is not None and layer is layers[-1] else slice(None)
        x = layer.call(partial(run, index, layer, read=rows), x) if sharded else run(index, layer, x, rows)
    return own.norm(last_norm, x)


def states(model: Any, tree: Tree, places: list[int]) -> Tensor:
    """[places, hidden size]"""
    read, order = torch.tensor(places).unique(return_inverse=True)
    found = forward(model, tree.ids, tree.positions, TreeAttention(tree, read), read)
    return found.index_select(0, order.to(found.device))


@torch.no_grad()
def adopt(model: Any) -> None:
    """Have a newly loaded model run packed, if that gives what its own forward pass does."""
    config, ids = model.config, [2, 1, 3, 0]
    rope = (getattr(config, "rope_parameters", None) or {}).get("rope_type")
    # The frequencies of these two depend on the longest row in the batch.
    if (
        config.model_type not in PACKED_TYPES
        or _activation(config) not in ACTIVATIONS
        or rope in ("dynamic", "longrope")
    ):
        return
    stock = model.base_model(torch.tensor([ids]), use_cache=False).last_hidden_state[0]
    model.packed = torch.allclose(states(model, pack([ids]), [0, 1, 2, 3]), stock, rtol=0.01, atol=0.01)
    speed_up_products(model)


def speed_up_products(model: Any) -> None:
    for module in model.modules():
        if type(module) is Conv1D:
            module.__class__, module.weight.data = _Turned, module.weight.T.contiguous()
            module.out_features, module.in_features = module.weight.shape
        elif type(module) is nn.Linear:
            module.__class__ = _Linear


def release(model: Any) -> Any:
    """Undo `adopt`, so that the weights are saved as transformers expects them."""
    for module in model.modules():
        if type(module) is _Turned:
            module.__class__, module.weight.data = Conv1D, module.weight.data.T.contiguous()
    return model


def is_packed(model: Any) -> bool:
    return getattr(model, "packed", False)


def recomputes(model: Any) -> bool:
    return getattr(model, "recomputes", False)


def recompute(model: Any) -> None:
    """Gradient checkpointing. transformers' own works in training mode only, which would turn dropout on."""
    if not is_packed(model) and not recomputes(model):
        for layer in model.modules():
            if isinstance(layer, GradientCheckpointingLayer):
                layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)
    model.recomputes = True
