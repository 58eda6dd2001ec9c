"""A run as a job: supervise the training process, store what it measures, publish its checkpoint."""

from typing import Any

from django.db.models import Q

from rankloop import storage
from rankloop.errors import Refused
from rankloop.jobs import followers
from rankloop.jobs.attempt import Attempt
from rankloop.text.clean import clean
from retrieval import corpora
from training import hosts, lineage
from training.models import Run

TARGET = "training.algorithms.train:train"


def run(attempt: Attempt) -> Any:
    run = Run.objects.select_related("checkpoint", "snapshot", "pretrain_text").get(job=attempt.job)
    if not run.checkpoint.ready:  # else an earlier attempt died just after its last write
        _train(run, attempt)
    assert run.result
    if stopped := run.result.get("stopped"):
        # It fails, so that no run waiting for it goes on unasked; but there is nothing to resume.
        for folder in attempt.leftovers:
            storage.remove(folder)
        raise Refused(f"{stopped} The weights of step {run.result['metrics']['kept_step']} are kept as {run.name}.")
    return run.result


def follow(attempt: Attempt) -> None:
    """Be one of the further hosts of a run."""
    spec = _spec(Run.objects.get(job=followers.leader(attempt)), attempt)
    hosts.wait_for_all(attempt)
    attempt.supervise(TARGET, spec, lambda _: None)


def _spec(run: Run, attempt: Attempt) -> dict[str, Any]:
    version, params = corpora.pinned(attempt), attempt.job.params
    index = version and {"folder": storage.fetch(version.path), "encoders": version.encoders, "name": version.name}
    return {
        **params,
        **{name: storage.local(params.get(name)) for name in ("model", "reward_model", "guard")},
        "index": version and index and index | version.local_encoders(),
        "method": run.method,
        "options": run.options,
        "snapshot": storage.fetch(run.snapshot.path),
        "pretrain_text": run.pretrain_text and storage.fetch(run.pretrain_text.path),
        "folder": attempt.folder,
        "earlier": attempt.earlier_folders(),
    }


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

    spec = _spec(run, attempt)
    with hosts.gathered(attempt, run.options.get("hosts", 1)) as host:
        run.result = attempt.supervise(TARGET, spec | host, receive)
    assert run.result
    run.result |= {"corpus": spec["index"]["name"]} if spec["index"] else {}
    lineage.write(run, attempt.folder / "model")
    ready = storage.prepare(attempt.folder / "model")
    with attempt.transaction():
        ready.publish(run.checkpoint.path)
        run.checkpoint.ready = True
        run.checkpoint.save(update_fields=["ready"])
        run.save(update_fields=["result"])
