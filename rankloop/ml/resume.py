"""The saved state from which an interrupted run goes on."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from rankloop.files import writing

FILE = "resume.safetensors"
STATE = "state"  # the tensor that holds the JSON; a safetensors header is limited to 100 MB


def save(folder: Path, tensors: dict[str, Tensor], state: dict[str, Any]) -> None:
    """One file, replaced in one step: whenever the process dies, a whole state is there."""
    encoded = torch.frombuffer(bytearray(json.dumps(state).encode()), dtype=torch.uint8)
    with writing(folder / FILE) as temporary:
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()} | {STATE: encoded}, temporary)


def load(folders: list[Path]) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
    """The state in the first of these folders that has one."""
    for folder in folders:
        if (folder / FILE).exists():
            tensors = load_file(folder / FILE)
            return tensors, json.loads(tensors.pop(STATE).numpy().tobytes())
    return None
