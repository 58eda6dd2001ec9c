import psutil
import pytest

from tests import tiny
from tests.waiting import eventually


@pytest.mark.once
def test_a_round_that_is_killed_in_ppo_goes_on_by_the_same_command(install, tiny_model):
    install.json("import", "p", tiny.write_lines(install.folder / "p.jsonl", tiny.records()))
    settings = ["max_new_tokens=6", "validations=1", "ppo.episodes=640", "checkpoint_seconds=0", "generate.limit=2"]
    command = ["round", "p", "--model", tiny_model, *(f"--set={each}" for each in settings)]
    running = install.start(*command)

    def ppo_log():
        return "".join(text for path in install.home.glob("jobs/*/log.txt") if "kl_coef" in (text := path.read_text()))

    eventually(lambda: "Step 3:" in ppo_log(), 180)
    for process in (running, *psutil.Process(running.pid).children()):
        process.kill()
    found = install.json(*command)
    assert (found["round"], found["state"], len(found["steps"])) == (1, "succeeded", 6)
    assert ("Attempt 2" in ppo_log(), ppo_log().count("Starting at step 0"), "Step 80:" in ppo_log()) == (True, 1, True)
