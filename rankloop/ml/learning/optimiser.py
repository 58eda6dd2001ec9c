"""The trained weights of a run's models as one: gradients, clipping, AdamW and the moving average."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from rankloop.ml.learning.weights import Trainable
from rankloop.ml.options import LoopOptions


def learning_rate(step: int, steps: int, options: LoopOptions) -> float:
    warmup = int(options.warmup * steps)
    if step < warmup:
        return options.learning_rate * (step + 1) / (warmup + 1)
    cosine = (1 + math.cos(math.pi * (step - warmup) / max(1, steps - warmup - 1))) / 2
    return options.learning_rate * (options.final_rate + (1 - options.final_rate) * cosine)


class Optimiser:
    def __init__(self, trainables: dict[str, Trainable], options: LoopOptions) -> None:
        """The first of the models is the one that the run makes."""
        self.trainables, self.options = list(trainables.values()), options
        self.peers = self.trainables[0].peers
        named = [{f"{model}.{name}": x for name, x in each.masters.items()} for model, each in trainables.items()]
        self.masters, self.made = {name: x for each in named for name, x in each.items()}, named[0]
        self.average = {name: master.clone() for name, master in self.made.items()} if options.ema else {}
        by_rate = defaultdict(list)
        for trainable in self.trainables:
            for name, master in trainable.masters.items():
                by_rate[trainable.rates.get(name.partition(".")[0], 1.0)].append(master)
        groups = [{"params": masters, "share": share} for share, masters in by_rate.items()]
        self.adam = torch.optim.AdamW(groups, betas=(0.9, 0.95), weight_decay=options.weight_decay, fused=True)
        self._norms: dict[Tensor, Tensor] = {}

    def accumulate(self, terms: dict[str, Iterable[Tensor]], log: dict[str, float]) -> None:
        """Leave the step's gradient on the masters. Each term's is taken apart first, to log its norm."""
        totals: dict[Tensor, Tensor] = {}
        self._norms = {}
        for term, losses in terms.items():
            for loss in losses:
                loss.backward()
                log[f"{term}_loss"] += loss.item()
            self.peers.add_up(log, f"{term}_loss")
            for trainable in self.trainables:
                trainable.sum_gradients()
            own = {master: master.grad for master in self.masters.values() if master.grad is not None}
            norms = {master: gradient.norm() for master, gradient in own.items()}
            log[f"{term}_grad_norm"] = self.peers.norm(get_total_norm(norms.values())).item()
            for master in list(own):
                gradient, master.grad = own.pop(master), None
                if master in totals:
                    norms[master] = gradient.add_(totals[master]).norm()
                totals[master] = gradient
            self._norms |= norms
        for master, gradient in totals.items():
            master.grad = gradient

    def update(self, step: int, rate: float) -> None:
        for trainable in self.trainables:
            norm = get_total_norm([self._norms[x] for x in trainable.masters.values() if x in self._norms])
            if (norm := self.peers.norm(norm)) > self.options.max_grad_norm:
                clip_grads_with_norm_(trainable.masters.values(), self.options.max_grad_norm, norm)
        for group in self.adam.param_groups:
            group["lr"] = rate * group["share"]
        self.adam.step()
        self.adam.zero_grad()
        self.load(())
        for name, average in self.average.items():
            # Divided by the sum of the weights so far, or a short run would average mostly its starting point.
            average.lerp_(self.masters[name], (1 - self.options.ema) / (1 - self.options.ema ** (step + 1)))

    @property
    def result(self) -> dict[str, Tensor]:
        """The weights that the run would end with now."""
        return self.average or self.made

    @contextmanager
    def showing_result(self) -> Iterator[None]:
        trained = {name: self.masters[name].to("cpu", copy=True) for name in self.average}
        self.load(self.average.items())
        try:
            yield
        finally:
            self.load(trained.items())

    def load(self, weights: Iterable[tuple[str, Tensor]]) -> None:
        for name, weight in weights:
            self.masters[name].copy_(weight)
        for trainable in self.trainables:
            trainable.refresh()

    def tensors(self) -> dict[str, Tensor]:
        found = {f"average/{name}": average for name, average in self.average.items()}
        for name, master in self.masters.items():
            found |= {f"{part}/{name}": x for part, x in {"weight": master, **self.adam.state.get(master, {})}.items()}
        return found

    def restore(self, tensors: Iterable[tuple[str, Tensor]]) -> None:
        for key, tensor in tensors:
            part, _, name = key.partition("/")
            if part in ("weight", "average"):
                (self.masters if part == "weight" else self.average)[name].copy_(tensor)
            else:
                self.adam.state[self.masters[name]][part] = tensor.to(self.masters[name].device, copy=True)
        self.load(())
