"""One prompt answered by several generators, for the playground."""

import time
from typing import Any

from rankloop.ml.process import Channel
from rankloop.ml.seeds import derive_seed
from retrieval.generators import candidates
from retrieval.generators.base import Order, Request
from retrieval.generators.options import PlayOptions


def compare(spec: dict[str, Any], channel: Channel) -> dict[str, Any]:
    """Each generator's answers, the best first if there is a reward model, and the one list of evidence."""
    options, request = PlayOptions.parse(spec["options"]), Request(0, "", spec["messages"])
    columns = []
    for label, model in spec["models"]:
        began, seeds = time.perf_counter(), [derive_seed(options.seed, label, i) for i in range(options.best_of)]
        [drafts] = candidates.load(model, options, channel).answer([Order(request, seeds)])
        columns.append({"label": label, "drafts": (drafts or [])[: len(seeds)], "seconds": time.perf_counter() - began})
    if spec["reward_model"]:
        found = candidates.scored(spec["reward_model"], options, [(request, each["drafts"]) for each in columns])
        for column, scores in zip(columns, found, strict=True):
            if scores:
                scored = (draft | {"score": score} for draft, score in zip(column["drafts"], scores, strict=True))
                column["drafts"] = sorted(scored, key=lambda draft: -draft["score"])
    return {"columns": columns, "evidence": request.evidence}
