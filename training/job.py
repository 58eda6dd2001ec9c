"""A run as a job: supervise the training process, store what it measures, publish its checkpoint."""

import json
from typing import Any

from django.db.models import Q

from rankloop import files
from rankloop.jobs.attempt import Attempt
from rankloop.text.clean import clean
from training.models import Run

FORMAT_VERSION = 1


def run(attempt: Attempt) -> Any:
    run = Run.objects.select_related("checkpoint", "snapshot", "pretrain_text").get(job=attempt.job)
    if run.checkpoint.ready:  # an earlier attempt died just after its last write
        return run.result

    with attempt.transaction():
        run.checkpoint.snapshot = run.snapshot.sha256
        run.checkpoint.save(update_fields=["snapshot"])

    def receive(event: dict[str, Any]) -> None:
        with attempt.transaction():
            if event["event"] == "started":
                # Steps after the last saved state are done again.
                run.points.filter(
                    Q(step__gt=event["step"]) | Q(step__gt=event["validated"], samples__isnull=False)
                ).delete()
                run.counts = event["counts"]
                run.save(update_fields=["counts"])
                for line in (f"Starting at step {event['step']} of {event['steps']}: {run.counts}", *run.warnings()):
                    attempt.log(line)
            else:
                run.points.create(step=event["step"], values=event["values"], samples=clean(event.get("samples")))
                attempt.log(f"Step {event['step']}: " + ", ".join(f"{k} {v:.4g}" for k, v in event["values"].items()))

    spec = {
        **attempt.job.params,
        "method": run.method,
        "options": run.options,
        "snapshot": run.snapshot.path,
        "pretrain_text": run.pretrain_text and run.pretrain_text.path,
        "folder": attempt.folder,
        "earlier": attempt.earlier_folders(),
    }
    run.result = attempt.supervise("training.algorithms.train:train", spec, receive)
    model = attempt.folder / "model"
    lineage = {key: value for key, value in run.as_json().items() if key not in ("id", "job", "state", "error")}
    lineage |= {"format_version": FORMAT_VERSION, "pretrain_text": run.pretrain_text and run.pretrain_text.sha256}
    (model / "rankloop.json").write_text(json.dumps(lineage, indent=2) + "\n")
    files.sync(model)  # the slow part, kept out of the transaction
    with attempt.transaction():
        files.publish(model, run.checkpoint.path)
        run.checkpoint.ready = True
        run.checkpoint.save(update_fields=["ready"])
        run.save(update_fields=["result"])
    return run.result
