"""FSDP: each process keeps a slice of every weight, and a layer is whole only while it is computed.

torch gathers a module's weights when the module is called. Our passes use a module's parts instead, and so go through
`call`, a method that torch is told to treat like `forward`.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import partial, wraps
from types import MethodType
from typing import Any, TypeVar, cast

import torch
from torch import nn

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def _call(_module: nn.Module, function: Callable[..., T], *tensors: torch.Tensor) -> T:
    return function(*tensors)


def shard(model: Any, mesh: Any, dtype: torch.dtype, in_fp32: Sequence[nn.Module]) -> None:
    """Weights are gathered in `dtype`, except those of the parts `in_fp32`. Gradients are added up in fp32."""
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard, register_fsdp_forward_method  # slow to import
    from transformers.modeling_layers import GradientCheckpointingLayer

    warnings.filterwarnings("ignore", "FSDP2-wrapped module .* returned a view")  # no output is changed in place
    layers = [module for module in model.modules() if isinstance(module, GradientCheckpointingLayer)]
    units: list[Any] = [*reversed(layers), *in_fp32, model]
    for unit in units:
        own = torch.float32 if unit in in_fp32 else dtype
        precision = MixedPrecisionPolicy(own, torch.float32, cast_forward_inputs=False)
        fully_shard(unit, mesh=mesh, reshard_after_forward=True, mp_policy=precision)
        # Each loss is already divided by the size of the whole step.
        unit.set_gradient_divide_factor(1.0)
        unit.set_force_sum_reduction_for_comms(True)
        unit.call = MethodType(_call, unit)
        register_fsdp_forward_method(unit, "call")
    model.units = units


def is_sharded(model: Any) -> bool:
    """Whether a pass needs the other processes to make one too."""
    return bool(getattr(model, "units", None))


def one_pass(function: F) -> F:
    """For a function that makes one pass through the model that is its first argument."""

    @wraps(function)
    def through(model: Any, *given: Any, **named: Any) -> Any:
        work = partial(function, model, *given, **named)
        return model.call(work) if is_sharded(model) else work()

    return cast(F, through)


@torch.no_grad()
@one_pass
def while_whole(model: Any, work: Callable[[], T]) -> T:
    """Gather all weights once, for work such as sampling, in which each process makes its own number of passes."""
    if not is_sharded(model):
        return work()
    units, model.units = model.units, []
    try:
        for unit in units:
            unit.set_reshard_after_forward(False, recurse=False)
            unit.unshard()
        return work()
    finally:
        for unit in units:
            unit.set_reshard_after_forward(True, recurse=False)
            unit.reshard()
        model.units = units
