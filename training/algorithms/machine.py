"""Describes the device that runs would use: `python -m training.algorithms.machine PRECISION DEVICE` prints JSON."""

import json
import sys
import time
from dataclasses import asdict
from functools import cache

import torch

from rankloop.ml.device import Compute, memory, micro_batch_tokens
from training.algorithms.cost import Machine

PEAK_SECONDS = 0.2


@cache
def peak(device: torch.device, dtype: torch.dtype) -> float:
    """The fastest of some large matrix products."""
    size = 1024 if device.type == "cpu" else 4096
    matrix, times = torch.rand(size, size, generator=torch.Generator()).to(device, dtype), [0.0]
    while len(times) < 3 or sum(times) < PEAK_SECONDS:
        began = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        times.append(time.perf_counter() - began)
    return 2 * size**3 / min(times[1:])


def describe(compute: Compute) -> Machine:
    device = compute.device
    sizes = memory(device), micro_batch_tokens(device)
    return Machine(device.type, compute.precision, *sizes, peak(device, compute.dtype), torch.cuda.device_count())


if __name__ == "__main__":
    print(json.dumps(asdict(describe(Compute.choose(*sys.argv[1:])))))
