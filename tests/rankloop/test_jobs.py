import threading
from datetime import timedelta

import pytest
from django.utils import timezone

from rankloop.errors import Refused
from rankloop.jobs import services, slots, supervisor
from rankloop.jobs.models import Job, State
from tests.cast import at_once, finish

pytestmark = pytest.mark.django_db(transaction=True)
KIND = "scripted"


@pytest.fixture
def enqueue(settings, monkeypatch):
    """Queue a job that runs the given function."""
    functions = []
    monkeypatch.setattr(services, KIND, lambda attempt: functions[attempt.job.params["n"]](attempt), raising=False)

    def enqueue(function, queue="default", after=()):
        settings.JOB_KINDS = {KIND: (f"rankloop.jobs.services:{KIND}", queue)}
        functions.append(function)
        return services.enqueue(KIND, "A job", "alpha", {"n": len(functions) - 1}, after)

    return enqueue


def running_elsewhere(job, seconds_ago):
    beat = timezone.now() - timedelta(seconds=seconds_ago)
    Job.objects.filter(pk=job.pk).update(state=State.RUNNING, attempt=job.attempt + 1, slot="far@x", heartbeat_at=beat)


def test_a_job_keeps_its_result_and_log_and_clears_its_folder(enqueue):
    job = finish(enqueue(lambda attempt: attempt.log("hello") or {"answer": 42}))
    assert (job.state, job.result) == (State.SUCCEEDED, {"answer": 42})
    assert "hello" in job.log()
    assert [path.name for path in job.folder.iterdir()] == ["log.txt"]


def test_repeated_messages_run_a_job_once(enqueue):
    calls = []
    job = enqueue(lambda attempt: calls.append(attempt.job.attempt))
    at_once([lambda: supervisor.run_job(job.pk)] * 4)
    assert calls == [1]


def test_a_refusal_and_a_bug_are_told_apart(enqueue):
    def refuse(_attempt):
        raise Refused("No data.")

    assert finish(enqueue(refuse)).error == "No data."
    bug = finish(enqueue(lambda attempt: 1 / 0))
    assert (bug.state, "A fault in Rankloop" in bug.error, "Traceback" in bug.log()) == (State.FAILED, True, True)


def test_progress_is_stored_and_a_running_job_can_be_cancelled_and_resumed(enqueue):
    def work(attempt):
        if attempt.job.attempt == 1:
            attempt.progress("Counting", 1, 10)
            attempt.progress("Counting", 4, 10)
            services.cancel(attempt.job)
            attempt.stop.wait(10)
            attempt.progress("Never shown")
        return [folder.name for folder in attempt.earlier_folders()]

    job = finish(enqueue(work))
    assert (job.state, job.message, job.done, job.total) == (State.CANCELLED, "Counting", 4, 10)
    assert job.seconds_left > 0
    services.resume(job)
    assert finish(job).result == ["attempt-1"]


def test_a_cancelled_job_never_starts_and_fails_those_that_wait_for_it(enqueue):
    first = enqueue(lambda attempt: 1)
    second = enqueue(lambda attempt: 2, after=[first])
    supervisor.run_job(second.pk)
    services.cancel(first)
    services.recover()
    assert (finish(second).state, second.attempt, finish(first).attempt) == (State.FAILED, 0, 0)
    services.resume(second)
    assert (finish(second).result, finish(first).result) == (2, 1)


def test_a_stale_job_is_queued_again_up_to_a_limit(enqueue, settings):
    job = enqueue(lambda attempt: None)
    running_elsewhere(job, 5)
    services.recover()
    assert finish(job).state == State.RUNNING
    states = []
    for _ in range(settings.JOB_MAX_CRASHES):
        running_elsewhere(job, 60)
        services.recover()
        job.refresh_from_db()
        states.append(job.state)
    assert states == [State.QUEUED] * 4 + [State.FAILED]


def test_an_attempt_that_was_replaced_writes_nothing(enqueue):
    def work(attempt):
        running_elsewhere(attempt.job, 0)
        with attempt.transaction():
            Job.objects.update(title="Written by the old attempt")

    job = finish(enqueue(work))
    assert (job.state, job.attempt, job.title) == (State.RUNNING, 2, "A job")


def test_a_device_trains_one_job_at_a_time_while_other_queues_go_on(enqueue):
    with slots.take("train"):
        waiting = finish(enqueue(lambda attempt: None, "train"))
        assert (waiting.state, finish(enqueue(lambda attempt: None)).state) == (State.QUEUED, State.SUCCEEDED)
    assert finish(waiting).state == State.SUCCEEDED


def test_a_job_that_is_shut_down_is_queued_again_and_counts_no_crash(enqueue, monkeypatch):
    monkeypatch.setattr(supervisor, "shutting_down", threading.Event())
    job = finish(enqueue(lambda attempt: supervisor.shut_down() or attempt.progress("")))
    assert (job.state, job.crashes) == (State.QUEUED, 0)


def test_a_subprocess_that_raises_fails_the_job_with_its_last_line(enqueue):
    job = finish(enqueue(lambda attempt: attempt.supervise("operator:add", {}, print)))
    assert job.error.startswith("The model's process failed: TypeError")
