"""Where and in which precision a model runs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch

from rankloop.errors import Refused

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def _has_fast_bf16(device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device == "mps":
        return torch.backends.mps.is_macos_or_newer(14, 0)
    # Without instructions for it, bf16 is emulated and about ten times slower than fp32.
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


@dataclass(frozen=True)
class Compute:
    device: torch.device
    dtype: torch.dtype

    @classmethod
    def choose(cls, precision: str = "auto", device: str = "auto") -> "Compute":
        present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
        if device == "auto":
            device = next(name for name, there in present.items() if there)
        elif not present[device]:
            raise Refused(f"This machine has no {device} device; set device to auto.")
        bf16 = precision == "bf16" or (precision == "auto" and _has_fast_bf16(device))
        return cls(torch.device(device), torch.bfloat16 if bf16 else torch.float32)

    @property
    def precision(self) -> str:
        return "bf16" if self.dtype == torch.bfloat16 else "fp32"

    def __str__(self) -> str:
        return f"{self.device} in {self.precision}"

    def place(self, model: Any) -> Any:
        """Move a model here. Rotary frequencies and a scalar head stay in fp32: bf16 keeps only three digits."""
        for name, parameter in model.named_parameters():
            if not name.startswith(("score.", "classifier.")):
                parameter.data = parameter.data.to(self.dtype)
        return model.to(self.device)


def memory(device: torch.device) -> int:
    """All the bytes that the device has."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    if device.type == "mps":
        return torch.mps.recommended_max_memory()
    limit = CONTAINER_LIMIT.read_text().strip() if CONTAINER_LIMIT.exists() else "max"
    return min(psutil.virtual_memory().total, int(limit) if limit.isdigit() else 2**62)


def micro_batch_tokens(device: torch.device) -> int:
    """Tokens in one forward pass: enough to fill the device's matrix units, few enough for its memory."""
    return 1024 if device.type == "cpu" else max(1024, memory(device) // 2**30 * 100)
