import pytest

from labeling import projects
from labeling.models import Task
from labeling.work import gold
from rankloop.jobs.models import Job
from tests import tiny
from tests.cast import load, tasks
from training import launching

RICH = "# Title\n\n```python\ndef f(x):  # why\n    return 'a' * 2\n```\n\n|a|b|\n|-|-|\n|1|[link](https://example.org)|\n\n$x^2$"
PAGES = "rank/ write/ ask/ history/ prompts/ rankings/ import/ generate/ export/ quality/ review/ jobs/ runs/ people/ "
PAGES += "snapshots/ settings/ settings/webhooks/ settings/erase/?user_id=7 "
PAGES += "settings/questions/ settings/guidelines/ runs/new/ppo/ corpora/ "
PAGES += "leaderboard/ studies/ evaluations/ playground/ assist/ rounds/new/ ./ /projects/ /account/ /account/password/"


@pytest.mark.once
@pytest.mark.parametrize(("width", "scheme"), [(1440, "light"), (390, "dark"), (1440, "dark"), (390, "light")])
def test_no_page_has_a_serious_violation_or_overflows(cast, project, visit, violations, tiny_model, width, scheme):
    projects.set_guidelines(project, "Be *fair*.")
    load(project, [{"prompt": p, "responses": [RICH + end for end in "ABCD"]} for p in ("One", "Two")])
    votes = [{"labeler": "a", "ranks": [1, 2]}, {"labeler": "b", "ranks": [2, 1]}]
    load(project, [*tasks(25, 2, rankings=votes), *tiny.records(), {"prompt": "Bad", "report": "Why"}])
    gold.set_answer(Task.objects.last(), [1, 2, 3])
    cast.admin.rank()
    run = launching.launch(project, launching.Request("sft", "run", tiny_model), None)
    run.points.create(step=0, values={"validation_loss": 2}, samples=[{"prompt": "p", "response": "r", "score": 1}])
    other = launching.launch(project, launching.Request("dpo", "other", "run"), None)
    page = visit(cast.admin, "rank/", viewport={"width": width, "height": 850}, color_scheme=scheme)
    details = [f"prompts/{project.prompts.first().pk}/", f"runs/{run.pk}/", f"jobs/{Job.objects.last().pk}/"]
    details.append(f"runs/compare/?run={run.pk}&run={other.pk}")
    for path in [*PAGES.split(), *details]:
        assert page.goto(path).ok
        if path in ("rank/", "write/"):
            page.wait_for_selector("#task")
            page.keyboard.press("a")
        assert violations(page) == [], path
        assert page.evaluate("document.documentElement.scrollWidth") == width, path
