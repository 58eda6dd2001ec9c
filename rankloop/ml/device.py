"""Where and in which precision a model runs."""

from dataclasses import dataclass
from typing import Any

import torch


@dataclass(frozen=True)
class Compute:
    device: torch.device
    dtype: torch.dtype

    @classmethod
    def choose(cls, precision: str = "auto") -> "Compute":
        if torch.cuda.is_available():
            device, has_bf16 = "cuda", torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            # Without instructions for it, bf16 is emulated and several times slower than fp32.
            features = torch.cpu.get_capabilities()
            device, has_bf16 = "cpu", bool(features.get("avx512_bf16") or features.get("amx_bf16"))
        bf16 = precision == "bf16" or (precision == "auto" and has_bf16)
        return cls(torch.device(device), torch.bfloat16 if bf16 else torch.float32)

    @property
    def precision(self) -> str:
        return "bf16" if self.dtype == torch.bfloat16 else "fp32"

    def __str__(self) -> str:
        return f"{self.device} in {self.precision}"

    def place(self, model: Any) -> Any:
        """Move a model here. Rotary frequencies and a scalar head stay in fp32: bf16 keeps only three digits."""
        for name, parameter in model.named_parameters():
            if not name.startswith("score."):
                parameter.data = parameter.data.to(self.dtype)
        return model.to(self.device)


def micro_batch_tokens(device: torch.device) -> int:
    """Tokens in one forward pass: enough to fill the device's matrix units, few enough for its memory."""
    if device.type == "cuda":
        return max(1024, torch.cuda.get_device_properties(device).total_memory // 2**30 * 100)
    return 1024
