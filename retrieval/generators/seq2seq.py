"""The forward pass of T5 and BART, on the modules of a stock transformers model.

The encoder runs without padding. The decoder runs over [rows, hypotheses, tokens], and the hypotheses of a row share
that row's keys and values; transformers holds, and at each step reorders, a copy for each.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint
from transformers import AutoModelForSeq2SeqLM

from rankloop.errors import Refused
from rankloop.ml.device import micro_batch_tokens
from rankloop.ml.forward import network
from rankloop.ml.forward.attention import additive
from rankloop.ml.forward.kernels import ACTIVATIONS, RMSNorm
from rankloop.ml.loading import SAFE, Source, explained
from rankloop.ml.packing import Group, runs
from rankloop.ml.shape import SEQ2SEQ_TYPES


class Attention(NamedTuple):
    query: nn.Module
    key: nn.Module
    value: nn.Module
    out: nn.Module
    norm: nn.Module


class Layer(NamedTuple):
    attentions: list[Attention]  # on its own tokens and, in the decoder, on the encoder's
    feed: Callable[[Tensor], Tensor]
    feed_norm: nn.Module


def _t5_layer(block: Any, activation: Callable[[Tensor], Tensor]) -> Layer:
    *parts, last = block.layer
    own, attentions = last.DenseReluDense, []
    for part in parts:
        x = part.SelfAttention if hasattr(part, "SelfAttention") else part.EncDecAttention
        attentions.append(Attention(x.q, x.k, x.v, x.o, part.layer_norm))
    if hasattr(own, "wi"):
        return Layer(attentions, lambda x: own.wo(activation(own.wi(x))), last.layer_norm)
    return Layer(attentions, lambda x: own.wo(activation(own.wi_0(x)) * own.wi_1(x)), last.layer_norm)


def _bart_layer(own: Any, activation: Callable[[Tensor], Tensor]) -> Layer:
    parts = [
        (getattr(own, x), getattr(own, f"{x}_layer_norm")) for x in ("self_attn", "encoder_attn") if hasattr(own, x)
    ]
    attentions = [Attention(x.q_proj, x.k_proj, x.v_proj, x.out_proj, norm) for x, norm in parts]
    return Layer(attentions, lambda x: own.fc2(activation(own.fc1(x))), own.final_layer_norm)


@dataclass
class Memory:
    """What the decoder reads of some encoded rows."""

    layers: list[tuple[Tensor, Tensor]]  # keys and values, [tokens of all rows, heads, size]
    starts: Tensor
    lengths: Tensor

    def of(self, rows: Tensor) -> "Reading":
        lengths = self.lengths[rows, None]
        columns = torch.arange(int(lengths.max()))
        places, like = self.starts[rows, None] + torch.minimum(columns, lengths - 1), self.layers[0][0]
        index, mask = places.flatten().to(like.device), additive((columns < lengths).to(like.device), like.dtype)
        padded = [
            [x.index_select(0, index).unflatten(0, places.shape).transpose(1, 2) for x in own] for own in self.layers
        ]
        return Reading(padded, mask[:, None, None])


@dataclass
class Reading:
    """The decoder's state for some rows."""

    encoded: list[list[Tensor]]  # by layer, keys and values, [rows, heads, tokens, size]
    mask: Tensor
    written: dict[int, Tensor] = field(default_factory=dict)  # by layer, [rows, hypotheses, 2, heads, tokens, size]

    def keep(self, rows: Tensor) -> None:
        self.encoded, self.mask = [[x[rows] for x in own] for own in self.encoded], self.mask[rows]
        self.written = {layer: x[rows] for layer, x in self.written.items()}

    def follow(self, parents: Tensor) -> None:
        """[rows, hypotheses]: which of its row's hypotheses each new one goes on from."""
        rows = torch.arange(len(parents), device=parents.device)[:, None]
        self.written = {layer: x[rows, parents] for layer, x in self.written.items()}


class Network:
    def __init__(self, model: Any) -> None:
        config, self.model = model.config, model
        self.is_t5 = config.model_type != "bart"
        self.encoder, self.decoder = model.get_encoder(), model.get_decoder()
        name = config.dense_act_fn if self.is_t5 else config.activation_function
        make = partial(_t5_layer if self.is_t5 else _bart_layer, activation=ACTIVATIONS.get(name, [torch.relu])[0])
        stacks = (x.block if self.is_t5 else x.layers for x in (self.encoder, self.decoder))
        self.encoder_layers, self.decoder_layers = (list(map(make, stack)) for stack in stacks)
        self.head_size = config.d_kv if self.is_t5 else config.d_model // config.decoder_attention_heads
        self.attend: Any = partial(scaled_dot_product_attention, scale=1.0 if self.is_t5 else None)

    @property
    def _like(self) -> Tensor:
        return self.model.get_input_embeddings().weight

    def _norm(self, module: Any, x: Tensor) -> Tensor:
        if self.is_t5:
            return RMSNorm.apply(x, module.weight.float(), module.variance_epsilon)
        return layer_norm(x, module.weight.shape, module.weight.float(), module.bias.float(), module.eps)

    def _residual(self, x: Tensor, norm: nn.Module, function: Callable[[Tensor], Tensor]) -> Tensor:
        """The stream stays in fp32. T5 has its norms before a step, BART after."""
        if self.is_t5:
            return x + function(self._norm(norm, x).to(self._like.dtype))
        return self._norm(norm, x + function(x.to(self._like.dtype)))

    def _heads(self, module: nn.Module, x: Tensor) -> Tensor:
        return module(x).unflatten(-1, (-1, self.head_size))

    def _embed(self, stack: Any, ids: Tensor, positions: Tensor) -> Tensor:
        x = self.model.get_input_embeddings()(ids.to(self._like.device)).float()
        if self.is_t5:
            return x
        places = stack.embed_positions.weight[positions.to(x.device) + stack.embed_positions.offset]
        return self._norm(stack.layernorm_embedding, x + places)

    def _bias(self, stack: Any, new: int, earlier: int) -> Tensor | None:
        """T5's positions, [1, heads, new, all]."""
        if not self.is_t5:
            return None
        return stack.block[0].layer[0].SelfAttention.compute_bias(new, earlier + new, None, earlier).contiguous()

    def _encoder_layer(self, layer: Layer, x: Tensor, lengths: list[int], bias: Tensor | None) -> Tensor:
        def attention(x: Tensor) -> Tensor:
            parts = (self._heads(each, x).transpose(0, 1)[None].split(lengths, dim=2) for each in own[:3])
            rows = zip(lengths, *parts, strict=True)
            found = [
                self.attend(*qkv, None if bias is None else bias[..., :n, :n])[0].transpose(0, 1) for n, *qkv in rows
            ]
            return own.out(torch.cat(found).flatten(1))

        own = layer.attentions[0]
        return self._residual(self._residual(x, own.norm, attention), layer.feed_norm, layer.feed)

    def encode(self, rows: Sequence[list[int]]) -> Memory:
        lengths, states = list(map(len, rows)), []
        bias, step = self._bias(self.encoder, max(lengths), 0), self._encoder_layer
        if network.recomputes(self.model) and torch.is_grad_enabled():
            step = partial(checkpoint, step, use_reentrant=False)
        for run in runs([Group(row, []) for row in rows], 2 * micro_batch_tokens(self._like.device)):
            ids = torch.tensor([i for row in rows[run] for i in row])
            x = self._embed(self.encoder, ids, torch.cat([torch.arange(n) for n in lengths[run]]))
            for layer in self.encoder_layers:
                x = step(layer, x, lengths[run], bias)
            states.append((self._norm(self.encoder.final_layer_norm, x) if self.is_t5 else x).to(self._like.dtype))
        x, crosses = torch.cat(states), (layer.attentions[1] for layer in self.decoder_layers)
        layers = [(self._heads(own.key, x), self._heads(own.value, x)) for own in crosses]
        return Memory(layers, torch.tensor([0, *accumulate(lengths)]), torch.tensor(lengths))

    def decode(self, reading: Reading, ids: Tensor) -> Tensor:
        """Go on with these tokens, [rows, hypotheses, tokens]. Returns their states, with one more dimension."""
        shape, new = ids.shape, ids.shape[2]
        earlier = reading.written[0].shape[4] if reading.written else 0
        mask = additive(torch.ones(new, earlier + new, device=self._like.device).tril(earlier) > 0, self._like.dtype)
        mask = mask if (bias := self._bias(self.decoder, new, earlier)) is None else bias + mask

        def on_itself(index: int, own: Attention, x: Tensor) -> Tensor:
            query, key, value = (self._heads(each, x).unflatten(0, shape).transpose(2, 3) for each in own[:3])
            pairs = torch.stack([key, value], 2)
            reading.written[index] = pairs = torch.cat([reading.written[index], pairs], 4) if earlier else pairs
            found = self.attend(query.flatten(0, 1), *pairs.flatten(0, 1).unbind(1), mask)
            return own.out(found.transpose(1, 2).reshape(len(x), -1))

        def on_encoder(index: int, own: Attention, x: Tensor) -> Tensor:
            query = self._heads(own.query, x).unflatten(0, (shape[0], -1)).transpose(1, 2)
            return own.out(
                self.attend(query, *reading.encoded[index], reading.mask).transpose(1, 2).reshape(len(x), -1)
            )

        x = self._embed(self.decoder, ids.flatten(), torch.arange(earlier, earlier + new).repeat(shape[0] * shape[1]))
        for index, layer in enumerate(self.decoder_layers):
            for function, own in zip((on_itself, on_encoder), layer.attentions, strict=True):
                x = self._residual(x, own.norm, partial(function, index, own))
            x = self._residual(x, layer.feed_norm, layer.feed)
        if self.is_t5:
            config = self.model.config
            scaled = getattr(config, "scale_decoder_outputs", config.model_type == "t5" and config.tie_word_embeddings)
            x = self._norm(self.decoder.final_layer_norm, x) * (config.d_model**-0.5 if scaled else 1)
        return x.unflatten(0, shape)

    def logits(self, states: Tensor) -> Tensor:
        """Of [tokens, width]."""
        found = self.model.lm_head(states.to(self._like.dtype))
        return found if self.is_t5 else found + self.model.final_logits_bias.to(found.dtype)


@torch.no_grad()
def load(source: Source) -> Any:
    """A stock model in fp32 on the CPU, for which `Network` gives what its own forward pass does."""
    if source.config.model_type in SEQ2SEQ_TYPES:
        with explained(source.location):
            model = AutoModelForSeq2SeqLM.from_pretrained(source.location, **SAFE).eval()
        own, ids = Network(model), torch.tensor([[2, 4, 3]])
        ours = own.logits(own.decode(own.encode([[5, 3]]).of(torch.tensor([0])), ids[None])[0, 0])
        if torch.allclose(ours, model(torch.tensor([[5, 3]]), decoder_input_ids=ids).logits[0], rtol=0.01, atol=0.01):
            network.speed_up_products(model)
            return model
    raise Refused(f"{source.location} is not a BART or a T5, which are the generators that RAG works with.")
