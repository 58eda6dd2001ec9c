"""The processes of one run, as one of them sees the others. Alone, it exchanges nothing.

All processes hold the whole step's data and work on a share of it. Every exchange starts with a word on whether anyone
has to stop or is out of memory, so one that is in trouble finds the others at whichever exchange they reach next.
"""

import json
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from rankloop.errors import Interrupted, Refused

T = TypeVar("T")


class _Trouble(IntEnum):
    NONE = 0
    MEMORY = 1
    STOP = 2


class _AllStop(Interrupted):
    """Raised in every process at once."""


class PeerOutOfMemory(torch.OutOfMemoryError):
    """Another process ran out."""


def out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA has a class for it; the CPU's and MPS's allocators raise a plain RuntimeError."""
    return isinstance(error, torch.OutOfMemoryError) or any(
        words in str(error) for words in ("can't allocate memory", "MPS backend out of memory")
    )


def encoded(value: object) -> Tensor:
    return torch.frombuffer(bytearray(json.dumps(value).encode()), dtype=torch.uint8)


def decoded(tensor: Tensor) -> Any:
    return json.loads(tensor.numpy().tobytes())


@dataclass(eq=False)
class Peers:
    rank: int = 0
    size: int = 1
    sharded: bool = False  # each holds a slice of every weight, so all must make the same passes at the same time
    mesh: Any = None  # for weights and gradients; everything else goes over gloo, the default group
    _stop: threading.Event | None = None

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def _tell(self, number: int, trouble: _Trouble) -> tuple[list[int], int]:
        """Everyone's number, and the worst trouble."""
        rows = [torch.empty(2, dtype=torch.long) for _ in range(self.size)]
        distributed.all_gather(rows, torch.tensor([number, trouble]))
        numbers, troubles = torch.stack(rows).T.tolist()
        if _Trouble.STOP in troubles:
            raise _AllStop
        return numbers, max(troubles)

    def meet(self, number: int = 0) -> list[int]:
        if self.size == 1:
            return [number]
        numbers, trouble = self._tell(number, _Trouble.STOP if self._stop and self._stop.is_set() else _Trouble.NONE)
        if trouble:
            raise PeerOutOfMemory
        return numbers

    @contextmanager
    def together(self, stop: threading.Event) -> Iterator[None]:
        """If one process is stopped or runs out of memory in this block, all do."""
        self._stop = stop
        try:
            yield
            self.meet()
        except (_AllStop, PeerOutOfMemory):
            raise
        except Interrupted:
            if self.size > 1:
                self._tell(0, _Trouble.STOP)
            raise
        except RuntimeError as error:
            if self.size > 1 and out_of_memory(error):
                if self.sharded:  # the others wait inside a layer, where no word reaches them
                    raise Refused(
                        "A process ran out of memory; lower micro_batch_tokens, or set gradient_checkpointing to true."
                    ) from error
                self._tell(0, _Trouble.MEMORY)
            raise
        finally:
            self._stop = None

    def rows(self, own: Tensor) -> list[Tensor]:
        """Each process's vector, on the CPU. Their lengths may differ."""
        if self.size == 1:
            return [own]
        lengths = self.meet(len(own))
        found = [own.new_empty(max(lengths)) for _ in lengths]
        distributed.all_gather(found, torch.nn.functional.pad(own, (0, max(lengths) - len(own))))
        return [row[:length] for row, length in zip(found, lengths, strict=True)]

    def gather(self, own: T) -> list[T]:
        """Each process's value. As JSON, since torch's own way would unpickle whatever comes over the network."""
        return [own] if self.size == 1 else [decoded(row) for row in self.rows(encoded(own))]

    def joined(self, own: list[T]) -> list[T]:
        return [item for part in self.gather(own) for item in part]

    def first(self, own: T) -> T:
        """The first process's value, for a decision that rests on its clock or its files."""
        found: list[Any] = self.gather(own if self.leads else None)
        return found[0]

    def add_up(self, log: dict[str, float], *names: str) -> None:
        parts = self.gather([log[name] for name in names])
        log.update(zip(names, map(sum, zip(*parts, strict=True)), strict=True))

    def share(self, sizes: Sequence[int], rank: int | None = None) -> slice:
        """A process's part of some items, consecutive and of about even size. It may be empty."""
        total, before, owners = sum(sizes) or 1, 0, []
        for size in sizes:
            owners.append(min(self.size - 1, (2 * before + size) * self.size // (2 * total)))
            before += size
        rank = self.rank if rank is None else rank
        return slice(sum(owner < rank for owner in owners), sum(owner <= rank for owner in owners))

    def align(self, weights: Iterable[Tensor]) -> None:
        """Have whole copies start equal, whatever each host's random numbers are."""
        for weight in weights if self.size > 1 else ():
            distributed.broadcast(weight, 0, self.mesh.get_group())

    def sum_gradients(self, weights: Sequence[Tensor]) -> None:
        """Of whole copies. A weight that no process used keeps having no gradient."""
        if self.size == 1:
            return
        used = [weights[i] for i in sorted({*self.joined([i for i, x in enumerate(weights) if x.grad is not None])})]
        for weight in used:
            weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad.contiguous()
        self.meet()  # that may have taken more memory than there is
        for work in [distributed.all_reduce(x.grad, group=self.mesh.get_group(), async_op=True) for x in used]:
            work.wait()

    def norm(self, own: Tensor) -> Tensor:
        """From that of the weights which this process holds."""
        return torch.tensor(self.gather(own.item())).norm() if self.sharded else own

    def collect(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Whole tensors for the first process, from every process's slices; nothing for the others."""
        if not self.sharded:
            return tensors if self.leads else {}
        from torch.distributed.tensor import DTensor, Shard  # slow to import

        found, lengths = {}, self.gather({name: len(x) for name, x in tensors.items() if x.dim()})
        for name, tensor in tensors.items():
            if tensor.dim():
                like = torch.empty(sum(each[name] for each in lengths), *tensor.shape[1:], device="meta")
                whole = DTensor.from_local(tensor, self.mesh, [Shard(0)], shape=like.shape, stride=like.stride())
                tensor = whole.full_tensor()
            if self.leads:
                found[name] = tensor.cpu()
        return found

    def spread(self, tensors: Mapping[str, Tensor]) -> Iterator[tuple[str, Tensor]]:
        """The reverse of `collect`, one fp32 tensor at a time."""
        if self.size == 1:
            yield from tensors.items()
            return
        from torch.distributed.tensor import Replicate, Shard, distribute_tensor

        for name, shape in self.first({name: list(x.shape) for name, x in tensors.items()}).items():
            tensor = tensors[name] if self.leads else torch.empty(shape)
            placement = Shard(0) if self.sharded and shape else Replicate()
            yield name, distribute_tensor(tensor, self.mesh, [placement]).to_local()


ALONE = Peers()
