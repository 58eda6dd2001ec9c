"""Sending what a run has written to the labelers: each validation prompt's answer then, against that now."""

from django.db import transaction

from labeling import figures, generation, snapshots
from labeling.formats.records import content_id
from rankloop.errors import Refused
from training.algorithms.config import METHODS
from training.models import Point, Run


def shown(run: Run) -> tuple[Point | None, Point | None]:
    """The first validation, and that of the weights that the run has, or ended with."""
    validations = run.points.filter(samples__isnull=False).order_by("step")
    kept_step = run.result and run.result["metrics"].get("kept_step")
    return validations.first(), (validations.filter(step__lte=kept_step) if kept_step else validations).last()


@transaction.atomic
def send(run: Run) -> int:
    """Returns how many tasks are new. They come first in the queue."""
    first, last = shown(run)
    if METHODS[run.method].makes != "policy" or not first or not last or first == last:
        raise Refused("The run has no sample outputs to compare yet.")
    then, now = ({x["prompt_id"]: x for x in point.samples or [] if "prompt_id" in x} for point in (first, last))
    final = run.result and last.step == run.result["metrics"].get("kept_step", run.result["steps"])
    names, added = (run.model, run.name if final else f"{run.name}@{last.step}"), 0
    for uid, pk in snapshots.prompt_ids(run.project, then.keys() & now.keys()).items():
        both = (
            {"text": own[uid]["response"], "model": name, "finish_reason": own[uid]["finish_reason"]}
            for own, name in zip((then, now), names, strict=True)
        )
        if len(candidates := generation.distinct(both)) == 2:
            added += generation.add_task(run.project, pk, content_id(run.pk, last.step), candidates, [], priority=0)
    figures.expire(run.project)
    return added
