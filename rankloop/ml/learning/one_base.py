"""One copy of the frozen weights for models that have one base.

A LoRA run's checkpoint is a merged model, and beside it the low-rank changes that were merged. From those, a reward
model can run on a policy's weights. Names and lineage are not trusted for this: each tensor is compared.
"""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import linear

from rankloop.ml.parallel.fsdp import is_sharded

FILE = "lora/changes.safetensors"  # in a folder, since some servers load every safetensors file at the top

Changes = dict[str, tuple[Tensor, Tensor]]  # by layer, (down, up): its weight, [out, in], gained up @ down


def save_changes(changes: Changes, folder: Path) -> None:
    if changes:
        (folder / FILE).parent.mkdir()
        named = {f"{name}/{part}": x for name, pair in changes.items() for part, x in zip("du", pair, strict=True)}
        save_file(named, folder / FILE)


def load_changes(location: str) -> Changes:
    found = load_file(path) if (path := Path(location, FILE)).is_file() else {}
    return {name[:-2]: (down, found[f"{name[:-2]}/u"]) for name, down in found.items() if name.endswith("/d")}


def _add_change(down: Tensor, up: Tensor, _module: Any, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return output + linear(linear(inputs[0], down), up)


def _bridge(module: Any, base: Tensor, down: Tensor, up: Tensor) -> bool:
    """If the layer is `base` plus this change, to within rounding, have it add the change to its output."""
    change = (up @ down).to(base.device)
    rounding = torch.finfo(base.dtype).eps * (base.abs() + module.weight.abs()) + 1e-6
    if matches := change.shape == base.shape == module.weight.shape and bool(
        ((base + change - module.weight).abs() <= rounding).all()
    ):
        module.register_forward_hook(partial(_add_change, down.to(base), up.to(base)))
    return matches


@torch.no_grad()
def share(model: Any, base: Any, changes: Changes | None = None, base_changes: Changes | None = None) -> None:
    """Point frozen weights at those of the frozen `base`, where they are equal or differ by known changes."""
    if is_sharded(model):  # a slice belongs to one model
        return
    others = dict(base.named_parameters(remove_duplicate=False))
    for path, weight in list(model.named_parameters()):
        name = path.replace(".base_layer", "")  # peft's wrapper
        other, layer = others.get(name), name.removesuffix(".weight")
        if weight.requires_grad or other is None:
            continue
        # A reward model's embedding may have gained a row for its pad token, which is never read here.
        padded = weight is model.get_input_embeddings().weight and model.config.pad_token_id == len(other)
        tries = [changes[layer]] if changes and layer in changes else []  # it was trained from the base
        if tries and base_changes and layer in base_changes:  # or both were trained from a third
            (down, up), (base_down, base_up) = tries[0], base_changes[layer]
            tries.append((torch.cat([down, base_down]), torch.cat([up, -base_up], dim=1)))
        module = model.get_submodule(path.rpartition(".")[0])
        if torch.equal(weight[:-1] if padded else weight, other) or any(
            _bridge(module, other, *change) for change in tries
        ):
            weight.data = other.data
            if padded:
                module.padding_idx = None
