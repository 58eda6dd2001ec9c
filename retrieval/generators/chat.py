"""A decoder on this machine, plain or citing."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from rankloop.errors import Refused
from rankloop.ml.device import Compute
from rankloop.ml.loading import Source, revision
from rankloop.ml.process import Channel
from rankloop.ml.sampling import Sampling, sample
from retrieval.generators.base import KEPT_MODELS, Draft, Generator, Order
from retrieval.generators.citing import with_sources
from retrieval.generators.options import AnswerOptions


@lru_cache(KEPT_MODELS)
def _loaded(location: str, compute: Compute) -> tuple[Source, Any]:
    source = Source(location)
    return source, compute.place(source.policy())


class Chat(Generator):
    def __init__(self, spec: dict[str, Any], options: AnswerOptions, channel: Channel) -> None:
        super().__init__(spec, options, channel)
        compute = Compute.choose(options.precision, options.device)
        (source, self.model), self.device = _loaded(spec["location"], compute), compute.device.type
        self.source = source
        self.encoder, self.room = source.encoder, source.max_length(options.max_length) - options.max_new_tokens
        if self.room < 1:
            raise Refused(f"max_new_tokens leaves {self.name} no room for a prompt; lower it or raise max_length.")
        self.sampling = Sampling(self.encoder.stops, options.max_new_tokens, options.temperature, options.top_p)
        self.settings |= {"precision": compute.precision, "revision": revision(source.location)}

    def write(self, orders: Sequence[Order]) -> list[list[Draft] | None]:
        fitted = [with_sources(order, lambda messages: self.encoder.fit(messages, self.room)) for order in orders]
        seeds = [order.seeds if prompt else [] for order, (prompt, _) in zip(orders, fitted, strict=True)]
        with self.model.get_input_embeddings().register_forward_pre_hook(self.channel.check):
            groups = sample(self.model, [prompt or [] for prompt, _ in fitted], seeds, self.sampling)
        for order, samples in zip(orders, groups, strict=True):
            order.samples = samples
        return [
            [
                {
                    "text": self.encoder.decode(each.ids[:-1] if each.stopped else each.ids),
                    "seed": each.seed,
                    "finish_reason": "stop" if each.stopped else "length",
                    "passages": shown,
                }
                for each in samples
            ]
            or None
            for (_, shown), samples in zip(fitted, groups, strict=True)
        ]
