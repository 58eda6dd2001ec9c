"""A model under training: a working copy in the device's fast precision, beside fp32 master weights."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rankloop.ml.device import Compute
from rankloop.ml.forward.network import is_packed
from rankloop.ml.learning.one_base import Changes

LORA_SCALE = 2
HEAD = {"score", "classifier", "pre_classifier", "pooler"}  # a scalar head may be new, so LoRA trains it whole


class Trainable:
    def __init__(self, build: Callable[[], Any], compute: Compute, lora_rank: int = 0) -> None:
        self.build, self.lora_rank, self.peers = build, lora_rank, compute.peers
        self.rates: dict[str, float] = {}  # of some of the model's parts, as a share of the learning rate
        self.model, _ = self._fresh()
        if self.peers.sharded:
            compute.place(self.model)
        self.working = {name: p for name, p in self.model.named_parameters() if p.requires_grad}
        if self.peers.sharded:  # the masters are this process's slices
            self.masters: dict[str, Tensor] = {name: p.detach().to_local() for name, p in self.working.items()}
            return
        for parameter in self.working.values():
            parameter.data = parameter.data.to(compute.device)
        # Where the working copy stays in fp32, the two share their memory.
        self.masters = {name: p.detach() for name, p in self.working.items()}
        self.peers.align(self.masters.values())
        compute.place(self.model)
        # A pass touches few rows of the embedding, and a dense gradient would be written whole for each.
        self.model.get_input_embeddings().sparse = is_packed(self.model) and compute.device.type == "cpu"
        for name, parameter in self.working.items():
            parameter.register_post_accumulate_grad_hook(partial(_add_gradient, self.masters[name]))

    def _fresh(self) -> tuple[Any, Callable[[], Any]]:
        """A model with its adapters, if any, and the function that makes a stock model of it."""
        model = self.build()
        if not self.lora_rank:
            return model, lambda: model
        from peft import LoraConfig, get_peft_model  # slow to import

        settings = LoraConfig(r=self.lora_rank, lora_alpha=LORA_SCALE * self.lora_rank, target_modules="all-linear")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "fan_in_fan_out")  # peft corrects it for GPT-2 by itself
            adapted = get_peft_model(model, settings)
        for name, parameter in model.named_parameters():
            if HEAD.intersection(name.split(".")):
                parameter.requires_grad_(True)
        return model.eval(), adapted.merge_and_unload

    @torch.no_grad()
    def refresh(self) -> None:
        """Bring the working copy up to date with the masters."""
        for name, parameter in self.working.items():
            if parameter.dtype != torch.float32:
                parameter.copy_(self.masters[name])

    def sum_gradients(self) -> None:
        """Leave on the masters what all processes have found since the last call."""
        if not self.peers.sharded:
            self.peers.sum_gradients(list(self.masters.values()))
            return
        for name, parameter in self.working.items():  # FSDP has summed them after each pass
            if parameter.grad is not None:
                self.masters[name].grad, parameter.grad = parameter.grad.to_local(), None

    def collect(self) -> bool:
        """When training is over, give the first process whole masters to export. Returns whether this is that one."""
        self.masters = self.peers.collect(self.masters)
        return self.peers.leads

    def export(self) -> Any:
        """A stock fp32 model on the CPU with the trained weights, adapters merged in."""
        model, merge = self._fresh()
        model.load_state_dict(self.masters, strict=False)
        return merge()

    def changes(self) -> Changes:
        """What the adapters, if any, add to each layer."""
        return {
            name.partition(".lora_A")[0]: (down.cpu(), LORA_SCALE * self.masters[name.replace("_A.", "_B.")].cpu())
            for name, down in self.masters.items()
            if ".lora_A." in name
        }


def _add_gradient(master: Tensor, parameter: Tensor) -> None:
    """Gradients add up in fp32, and the working copy's is freed at once."""
    gradient, parameter.grad = parameter.grad, None
    assert gradient is not None
    if master.grad is None:
        master.grad = gradient.float().to_dense()
    else:
        master.grad.add_(gradient.float() if gradient.is_sparse else gradient)
