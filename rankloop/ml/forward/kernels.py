"""Steps of a decoder with gradients written by hand, to pass over memory less often and to keep less of it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import gelu, linear, silu

aten = torch.ops.aten
Activation = tuple[Callable[[Tensor], Tensor], Callable[[Tensor, Tensor], Tensor]]  # a function and its gradient
_TANH_GELU = partial(gelu, approximate="tanh"), partial(aten.gelu_backward, approximate="tanh")
ACTIVATIONS: dict[str, Activation] = {
    "silu": (silu, aten.silu_backward),
    "gelu": (gelu, aten.gelu_backward),
    "gelu_new": _TANH_GELU,
    "gelu_pytorch_tanh": _TANH_GELU,
}
FEW_ROWS = 256
# Parts of the logits that stay in a CPU's cache.
WORDS_AT_ONCE, ROWS_AT_ONCE = 1024, 16


def project(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`linear`. A CPU repacks a product's second operand on each call, so with few rows the weights go first."""
    if not x.is_cpu or x.dim() != 2 or len(x) > FEW_ROWS or torch.is_grad_enabled():
        return linear(x, weight, bias)
    x, found = x.contiguous(), x.new_empty(len(x), len(weight))
    for part, own in zip(weight.split(2 * WORDS_AT_ONCE), found.split(2 * WORDS_AT_ONCE, dim=1), strict=True):
        own.copy_((part @ x.T).T)
    return found if bias is None else found.add_(bias)


class RMSNorm(torch.autograd.Function):
    """In fp32, over the last dimension."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        scale = torch.linalg.vector_norm(x, dim=-1, keepdim=True).square_().div_(x.shape[-1]).add_(epsilon).rsqrt_()
        ctx.save_for_backward(x, weight, scale)
        return (x * scale).mul_(weight)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, None]:
        x, weight, scale = ctx.saved_tensors
        # A layer norm's gradient at a mean of 0, with the term for its centring added back.
        to_x, to_weight, _ = aten.native_layer_norm_backward(
            grad, x, weight.shape, torch.zeros_like(scale), scale, weight, None, [True, ctx.needs_input_grad[1], False]
        )
        return to_x.add_((grad @ weight).unsqueeze_(-1).mul_(scale).div_(x.shape[-1])), to_weight, None


def _rotate(x: Tensor, cos: Tensor, sin: Tensor, sign: int) -> Tensor:
    half, turned = sin.shape[-1], x * cos
    turned[..., :half].addcmul_(x[..., half:], sin, value=-sign)
    turned[..., half:].addcmul_(x[..., :half], sin, value=sign)
    return turned


class Rotary(torch.autograd.Function):
    """[tokens, heads, size], by cos [tokens, 1, size] and sin [tokens, 1, size / 2]."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        ctx.angles = cos, sin
        return _rotate(x, cos, sin, 1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        cos, sin = ctx.angles
        return _rotate(grad, cos, sin, -1), None, None


class Gate(torch.autograd.Function):
    """activation(gate) * up"""

    @staticmethod
    def forward(ctx: Any, gate: Tensor, up: Tensor, activation: Activation) -> Tensor:
        ctx.save_for_backward(gate, up)
        ctx.activation = activation
        return activation[0](gate).mul_(up)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        (gate, up), (function, gradient) = ctx.saved_tensors, ctx.activation
        return gradient(grad * up, gate), function(gate).mul_(grad), None


class TargetLogProbabilities(torch.autograd.Function):
    """log softmax(states @ unembedding.T) at the targets, in fp32. One buffer holds the logits, then their gradient."""

    @staticmethod
    def forward(ctx: Any, states: Tensor, unembedding: Tensor, targets: Tensor) -> Tensor:
        buffer, learning = states.new_empty(len(states), len(unembedding)), any(ctx.needs_input_grad)
        words, rows = (WORDS_AT_ONCE, ROWS_AT_ONCE) if states.is_cpu else (len(unembedding), 1024)
        for part, logits in zip(unembedding.split(words), buffer.split(words, dim=1), strict=True):
            torch.mm(states, part.T, out=logits)
        found = []
        for logits, own in zip(buffer.split(rows), targets[:, None].split(rows), strict=True):
            logarithms = logits.log_softmax(-1, dtype=torch.float32)
            found.append(logarithms.gather(1, own))
            if learning:  # 1 is taken off the target's probability before it is rounded
                logits.copy_(logarithms.exp_().scatter_(1, own, found[-1].expm1()))
        ctx.save_for_backward(states, unembedding, buffer)
        return torch.cat(found).squeeze(1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, None]:
        states, unembedding, errors = ctx.saved_tensors
        scale = -grad[:, None]  # applied to the small side of each product
        to_unembedding = errors.T @ (states * scale).to(states.dtype) if ctx.needs_input_grad[1] else None
        return ((errors @ unembedding) * scale).to(states.dtype), to_unembedding, None
