"""Our side of beside_trl.py: `python our_side.py spec.json` prints one JSON value.

It runs what `rankloop train` and `rankloop generate` run in their subprocess, without saving the model.
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from rankloop.ml.device import Compute
from rankloop.ml.forward import network
from rankloop.ml.learning.loop import Loop
from rankloop.ml.loading import Source
from rankloop.ml.process import Channel
from rankloop.ml.sampling import Sampling, sample
from training.algorithms.train import prepare


def count_flops(source: Source) -> list[float]:
    """From now on, the products with weights that each pass needs, its backward pass included."""
    counted, forward, shape = [], network.forward, source.shape

    def counting(model: Any, ids: torch.Tensor, positions: Any, attend: Any, read: Any = None) -> torch.Tensor:
        wanted = len(ids if read is None else read)
        skipped = (len(ids) - wanted) * (1 / shape.layers - 2 * shape.key_width * shape.width / shape.body)
        flops = shape.flops(len(ids) - skipped, wanted * hasattr(model, "lm_head"))
        counted.append(flops * (3 if torch.is_grad_enabled() else 1))
        return forward(model, ids, positions, attend, read)

    network.forward = counting
    return counted


def run(spec: dict[str, Any], folder: Path) -> dict[str, Any]:
    source = Source(spec["model"])
    if spec["method"] == "sample":
        model = Compute.choose().place(source.policy())
        flops, began = count_flops(source), time.perf_counter()
        sampling = Sampling(source.encoder.stops, spec["max_new_tokens"])
        seeds = [range(i * spec["k"], (i + 1) * spec["k"]) for i in range(len(spec["rows"]))]
        tokens = sum(len(each.ids) for own in sample(model, spec["rows"], seeds, sampling) for each in own)
        return {"seconds": time.perf_counter() - began, "tokens": tokens, "flops": sum(flops)}
    objective, _, options = prepare(spec)
    flops = count_flops(source)
    end = Loop(objective, options, Channel(lambda _: None), folder, []).run()
    return {
        "seconds": end.train_seconds,
        "steps": end.step,
        "flops": sum(flops),
        "left_out": objective.counts["too_long"],
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        print(json.dumps(run(json.loads(Path(sys.argv[1]).read_text()), Path(temporary))))
