"""What a run writes on its way: the state to resume from, and the weights it would end with."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from rankloop.errors import Refused
from rankloop.files import writing
from rankloop.ml.parallel.peers import ALONE, Peers, decoded, encoded

STATE = "state"  # the tensor that holds the JSON; a safetensors header is limited to 100 MB
FORMAT_VERSION = 1
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def needing_room(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # safetensors and tokenizers have the system's error as text only
        for code in NO_ROOM:
            if getattr(error, "errno", None) == code or f"(os error {code})" in str(error):
                reason = os.strerror(code).lower()
                raise Refused(f"The disk has no room for {what} ({reason}); free some, then resume the run.") from error
        raise


@dataclass(frozen=True)
class Save:
    """One file, replaced in one step: whenever the process dies, a whole one is there. Only the newest is kept.

    It holds whole tensors, whatever made it. Every process calls each method, and only the first touches the file.
    """

    name: str
    folder: Path
    earlier: list[Path]  # the folders of earlier attempts, newest first
    peers: Peers = ALONE

    def write(self, tensors: dict[str, Tensor], state: dict[str, Any]) -> None:
        whole = {name: tensor.contiguous() for name, tensor in self.peers.collect(tensors).items()}
        if not self.peers.leads:
            return
        with needing_room("the run's state"), writing(self.folder / self.name) as temporary:
            save_file(whole | {STATE: encoded(state | {"format_version": FORMAT_VERSION})}, temporary)
        for folder in self.earlier:
            for path in folder.glob(f"*{self.name}*"):  # with any that was cut short
                path.unlink(missing_ok=True)

    def _newest(self) -> Path | None:
        paths = (folder / self.name for folder in (self.folder, *self.earlier))
        return next(filter(Path.exists, paths), None) if self.peers.leads else None

    def state(self) -> dict[str, Any]:
        """Empty if nothing was saved."""
        state = {}
        if path := self._newest():
            with safe_open(path, "pt") as file:
                state = decoded(file.get_tensor(STATE))
        state = self.peers.first(state)
        if state.pop("format_version", 1) > FORMAT_VERSION:
            raise Refused("This run's state was saved by a newer version of Rankloop; upgrade to resume it.")
        return state

    def tensors(self) -> Iterator[tuple[str, Tensor]]:
        """This process's part of each."""
        found = load_file(path) if (path := self._newest()) else {}
        return self.peers.spread({name: tensor for name, tensor in found.items() if name != STATE})
