"""A run that is stopped in every way there is must end with the weights of one that was left alone."""

import re
import signal
from pathlib import Path

import pytest

from tests import tiny
from tests.waiting import eventually


@pytest.mark.once_on_postgresql
def test_a_run_survives_kill_9_a_shutdown_a_cancel_and_ctrl_c(install, tiny_model, tmp_path):
    install.json("import", "p", tiny.write_lines(tmp_path / "data.jsonl", tiny.records()))
    train = ["train", "sft", "p", "--model", tiny_model, "--set", "epochs=600", "--set", "validations=0", "--name"]
    job = install.json(*train, "stopped", "--detach")["job"]

    def log():
        return "".join(path.read_text() for path in install.home.glob("jobs/*/log.txt"))

    def starts():
        return [int(step) for step in re.findall(r"Starting at step (\d+)", log())]

    def wait_for_steps_of_attempt(number):
        eventually(lambda: len(starts()) == number and f"Step {starts()[-1] + 2}:" in log().split("Starting")[-1], 120)

    worker = install.start("worker")
    wait_for_steps_of_attempt(1)
    worker.kill()

    worker = install.start("worker")
    wait_for_steps_of_attempt(2)
    worker.terminate()
    assert worker.wait(60) == 0
    assert install.job(job)["state"] == "queued"

    worker = install.start("worker")
    wait_for_steps_of_attempt(3)
    install.json("job", "cancel", job)
    eventually(lambda: install.job(job)["state"] == "cancelled")
    worker.terminate()
    worker.wait(60)

    command = install.start("job", "resume", job)
    wait_for_steps_of_attempt(4)
    command.send_signal(signal.SIGINT)
    assert (command.wait(60), "was cancelled" in command.output()) == (1, True)

    resumed = install.json(*train, "stopped")
    assert starts() == sorted(set(starts()))
    assert len(starts()) == 5
    straight = install.json(*train, "straight")
    assert resumed["metrics"] == straight["metrics"]
    assert len({(Path(run["path"]) / "model.safetensors").read_bytes() for run in (resumed, straight)}) == 1
    assert not list(install.home.glob("jobs/*/attempt-*"))
