"""A run as a job: supervise the training process, store what it measures, publish its checkpoint."""

import shutil
from typing import Any

from django.db.models import Q

from rankloop import files
from rankloop.errors import Refused
from rankloop.jobs.attempt import Attempt
from rankloop.text.clean import clean
from retrieval import corpora
from training import lineage
from training.models import Run


def run(attempt: Attempt) -> Any:
    run = Run.objects.select_related("checkpoint", "snapshot", "pretrain_text").get(job=attempt.job)
    if not run.checkpoint.ready:  # else an earlier attempt died just after its last write
        _train(run, attempt)
    assert run.result
    if stopped := run.result.get("stopped"):
        # It fails, so that no run waiting for it goes on unasked; but there is nothing to resume.
        for folder in attempt.leftovers:
            shutil.rmtree(folder, ignore_errors=True)
        raise Refused(f"{stopped} The weights of step {run.result['metrics']['kept_step']} are kept as {run.name}.")
    return run.result


def _train(run: Run, attempt: Attempt) -> None:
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

    version = corpora.pinned(attempt)
    spec = {
        "index": version and {"folder": version.path, "encoders": version.encoders, **version.locations},
        **attempt.job.params,
        "method": run.method,
        "options": run.options,
        "snapshot": run.snapshot.path,
        "pretrain_text": run.pretrain_text and run.pretrain_text.path,
        "folder": attempt.folder,
        "earlier": attempt.earlier_folders(),
    }
    run.result = attempt.supervise("training.algorithms.train:train", spec, receive)
    assert run.result
    run.result |= {"corpus": version.name} if version else {}
    model = attempt.folder / "model"
    lineage.write(run, model)
    files.sync(model)  # the slow part, kept out of the transaction
    with attempt.transaction():
        files.publish(model, run.checkpoint.path)
        run.checkpoint.ready = True
        run.checkpoint.save(update_fields=["ready"])
        run.save(update_fields=["result"])
