"""What a run writes on its way: the state to resume from, and the weights it would end with."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from rankloop.files import writing

STATE = "state"  # the tensor that holds the JSON; a safetensors header is limited to 100 MB


@dataclass(frozen=True)
class Save:
    """One file, replaced in one step: whenever the process dies, a whole one is there. Only the newest is kept."""

    name: str
    folder: Path
    earlier: list[Path]  # the folders of earlier attempts, newest first

    def write(self, tensors: dict[str, Tensor], state: dict[str, Any]) -> None:
        encoded = torch.frombuffer(bytearray(json.dumps(state).encode()), dtype=torch.uint8)
        with writing(self.folder / self.name) as temporary:
            save_file({name: tensor.contiguous() for name, tensor in tensors.items()} | {STATE: encoded}, temporary)
        for folder in self.earlier:
            for path in folder.glob(f"*{self.name}*"):  # with any that was cut short
                path.unlink(missing_ok=True)

    def read(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Both are empty if nothing was saved."""
        for folder in (self.folder, *self.earlier):
            if (folder / self.name).exists():
                tensors = load_file(folder / self.name)
                return tensors, json.loads(tensors.pop(STATE).numpy().tobytes())
        return {}, {}
