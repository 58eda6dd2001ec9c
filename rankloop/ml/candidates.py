"""K distinct candidates for each prompt, from one or several models."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from rankloop.errors import Refused
from rankloop.ml.device import Compute
from rankloop.ml.encoding import Messages
from rankloop.ml.loading import Source
from rankloop.ml.options import GenerationOptions
from rankloop.ml.process import Channel
from rankloop.ml.sampling import Sampling, derive_seed, sample

# Chunks grow from the first size to the last: labelers get a task soon, and later batches are full.
FIRST_CHUNK = 2
LAST_CHUNK = {"cpu": 256, "mps": 256, "cuda": 1024}


@dataclass
class Request:
    id: int
    uid: str
    messages: Messages
    candidates: dict[int, dict[str, Any]] = field(default_factory=dict)  # by slot, 0 to K-1
    too_long: bool = False


class Generator:
    def __init__(self, name: str, location: str, options: GenerationOptions, compute: Compute) -> None:
        source = Source(location)
        self.name, self.options, self.encoder = name, options, source.encoder
        self.room = source.max_length(options.max_length) - options.max_new_tokens
        if self.room < 1:
            raise Refused(f"max_new_tokens leaves {name} no room for a prompt; lower it or raise max_length.")
        self.model = compute.place(source.policy())
        self.sampling = Sampling(self.encoder.stops, options.max_new_tokens, options.temperature, options.top_p)
        self.settings = {
            "temperature": options.temperature,
            "top_p": options.top_p,
            "max_new_tokens": options.max_new_tokens,
            "max_length": options.max_length,
            "precision": compute.precision,
            "revision": getattr(source.config, "_commit_hash", None),
        }

    def fill(self, wanted: Sequence[tuple[Request, list[int]]], attempt: int) -> None:
        """Sample once for each of a request's slots, and keep what is neither empty nor there already."""
        fitting = []
        for request, slots in wanted:
            if prompt := self.encoder.fit(request.messages, self.room):
                fitting.append((request, slots, prompt))
            else:
                request.too_long = True
        seeds = [
            [derive_seed(self.options.seed, request.uid, self.name, slot, attempt) for slot in slots]
            for request, slots, _ in fitting
        ]
        groups = sample(self.model, [prompt for _, _, prompt in fitting], seeds, self.sampling)
        for (request, slots, _), samples in zip(fitting, groups, strict=True):
            for slot, each in zip(slots, samples, strict=True):
                text = self.encoder.decode(each.ids[:-1] if each.stopped else each.ids)
                if text.strip() not in {"", *(other["text"].strip() for other in request.candidates.values())}:
                    request.candidates[slot] = {
                        "text": text,
                        "model": self.name,
                        "sampling": self.settings,
                        "seed": each.seed,
                        "finish_reason": "stop" if each.stopped else "length",
                    }


def generate(spec: dict[str, Any], channel: Channel) -> None:
    options, k = GenerationOptions.parse(spec["options"]), spec["k"]
    compute = Compute.choose(options.precision, options.device)
    generators = []
    for name, location in spec["models"].items():
        channel.progress(f"Loading {name} (the first time, a Hub model is downloaded)")
        generators.append(Generator(name, location, options, compute))
        generators[-1].model.get_input_embeddings().register_forward_pre_hook(channel.check)
    channel.send("ready")

    def open_slots(request: Request, turn: int) -> list[int]:
        # The id rotates the models, so that each gets the same share whatever K is.
        own = (slot for slot in range(k) if (slot + request.id) % len(generators) == turn)
        return [] if request.too_long else [slot for slot in own if slot not in request.candidates]

    size = FIRST_CHUNK
    with Path(spec["prompts"]).open("rb") as lines:
        while requests := [Request(**json.loads(line)) for line in islice(lines, size)]:
            for attempt in range(1 + options.resamples):
                for turn, generator in enumerate(generators):
                    generator.fill([(r, slots) for r in requests if (slots := open_slots(r, turn))], attempt)
            for request in requests:
                candidates = [request.candidates[slot] for slot in sorted(request.candidates)]
                channel.send("prompt", id=request.id, candidates=candidates, too_long=request.too_long)
            size = min(size * 4, LAST_CHUNK[compute.device.type])
