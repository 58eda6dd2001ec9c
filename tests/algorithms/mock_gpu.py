"""A GPU for a machine that has none. Its tensors stay on the CPU, say that they are on CUDA, and may not be mixed.

It sees what Python calls, and so not the backward pass.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
MAY_MIX = ("copy_", "_has_compatible_shallow_copy_type", "view_as", "expand_as")
INDEXING = ("__getitem__", "__setitem__")


def on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def _tensors(*values):
    return [x for x in tree_leaves(values) if isinstance(x, Tensor) and not x.is_sparse]


def _put(value, gpu):
    for tensor in _tensors(value) if gpu else ():
        tensor.untyped_storage().on_gpu = True
    return value


def _move(tensor, device, dtype, copy):
    gpu = on_gpu(tensor) if device is None else device.type == "cuda"
    return _put(tensor.to(dtype or tensor.dtype, copy=copy or gpu != on_gpu(tensor)), gpu)


class MockGPU(TorchFunctionMode):
    def __torch_function__(self, function, _types, given=(), named=None):
        name, named = function.__name__, dict(named or {})
        if name == "__get__":
            attribute, gpu = function.__self__.__name__, any(map(on_gpu, _tensors(given)))
            answers = {"device": GPU, "is_cpu": False} if gpu else {}
            return answers[attribute] if attribute in answers else _put(function(*given), gpu)
        if name in ("__set__", "_parse_to", "device", "backward"):
            return function(*given, **named)
        if name == "cpu":
            return _move(given[0], CPU, None, False)
        if name == "to":
            copy, (device, dtype, *_) = named.pop("copy", False), torch._C._nn._parse_to(*given[1:], **named)
            if given[1:] and isinstance(given[1], Tensor) and on_gpu(given[1]):
                device = GPU
            return _move(given[0], device, dtype, copy)
        if named.get("device") is not None and (kind := torch.device(named["device"]).type) != "meta":
            return _put(function(*given, **named | {"device": CPU}), kind == "cuda")
        inputs = _tensors(given, named)
        gpu, checked = any(map(on_gpu, inputs)), inputs
        if name in INDEXING and on_gpu(given[0]):  # its indices may be on either side
            checked = _tensors(given[0], given[2:])
        if gpu and name not in MAY_MIX:
            assert name not in ("numpy", "__array__"), "NumPy cannot read the GPU's memory"
            assert all(on_gpu(x) or not x.dim() for x in checked), f"{name} has tensors on two devices"
        return _put(function(*given, **named), on_gpu(given[0]) if name in MAY_MIX else gpu)
