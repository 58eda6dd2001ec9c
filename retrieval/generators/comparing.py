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
        from rankloop.ml.device import Compute  # torch, which remote models do without
        from rankloop.ml.rewarding import scorer

        asked = {"prompt": request.messages, "evidence": request.evidence}
        own = scorer(spec["reward_model"], Compute.choose(options.precision, options.device))
        for column, scores in zip(
            columns, own([(asked, [x["text"] for x in c["drafts"]]) for c in columns]), strict=True
        ):
            if scores:
                scored = (draft | {"score": score} for draft, score in zip(column["drafts"], scores, strict=True))
                column["drafts"] = sorted(scored, key=lambda draft: -draft["score"])
    return {"columns": columns, "evidence": request.evidence}
