import pytest

from labeling import projects
from labeling.models import Task
from labeling.work import gold
from tests.cast import load, tasks
from tests.provider import provider
from tests.security.rules import BY_SESSION
from tests.security.world import build
from tests.servers import local_server
from training.models import Run

RICH = "# Title\n\n```python\ndef f(x):  # why\n    return 'a' * 2\n```\n\n|a|b|\n|-|-|\n|1|[link](https://example.org)|\n\n$x^2$"
# Files, probes, redirects, a fragment of the overview, and Swagger's own page.
NOT_PAGES = ("/rejected/", "/checkpoint/", "/healthz", "/readyz", "/callback/", "/rounds/", "/api/v1/docs/")
VISITORS = {"anyone": None, "owner": "labeler"}
# The second look repeats only the rules that depend on colour or width.
LOOKS = [(1440, "light", None), (390, "dark", ["color-contrast", "link-in-text-block", "scrollable-region-focusable"])]


@pytest.fixture
def world(transactional_db, settings, monkeypatch, tmp_path):
    settings.PRIVATE_WEBHOOKS, settings.MAIL = True, {"EMAIL_HOST": "127.0.0.1"}
    monkeypatch.setenv("REMOTE_KEY", "unused")
    with provider(settings, monkeypatch), local_server(lambda *_: (401, {}, b"")) as server:
        yield build(tmp_path, server)


@pytest.fixture
def project(world):
    project, votes = world.project, [{"labeler": "a", "ranks": [1, 2]}, {"labeler": "b", "ranks": [2, 1]}]
    load(project, [{"prompt": "Rich", "evidence": [{"text": "So."}], "responses": [RICH + end for end in "ABCD"]}])
    Task.objects.filter(pk=Task.objects.latest("id").pk).update(priority=0)
    load(project, [*tasks(25, 2, rankings=votes), {"prompt": "Bad", "report": "Why"}])
    gold.set_answer(Task.objects.latest("id"), [1, 2])
    projects.set_guidelines(project, "Be *fair*.")
    world.run.points.create(
        step=0, values={"validation_loss": 2}, samples=[{"prompt": "p", "response": "r", "score": 1}]
    )
    return project


@pytest.mark.once
def test_no_page_has_a_serious_violation_overflows_or_logs_an_error(world, visit, new_page, live_server, violations):
    runs = "&".join(f"run={run.pk}" for run in Run.objects.all())
    queries = {"compare/": f"?{runs}", "erase/": "?user_id=7"}
    pages = {name: visit(world.who[name], "history/") for name in ("site_admin", "labeler")}
    pages[None], faults = new_page(base_url=live_server.url), []
    for page in pages.values():
        page.on("console", lambda line: line.type == "error" and faults.append((line.page.url, line.text)))
    for path, rules in BY_SESSION.items():
        if "GET" not in rules or path.endswith(NOT_PAGES):
            continue
        page = pages[VISITORS.get("owner" if "{confirm_secret}" in path else rules["GET"], "site_admin")]
        if "{link_secret}" in path:
            page = pages["site_admin"]  # for anyone else it sends itself at once
        query = next((query for end, query in queries.items() if path.endswith(end)), "")
        assert page.goto(path.format(**world.ids | {"method": "ppo"}) + query).ok, path
        if page.locator("#work").count():
            page.wait_for_selector("#task")
            page.keyboard.press("a")
        for width, scheme, only in LOOKS:
            page.set_viewport_size({"width": width, "height": 850})
            page.emulate_media(color_scheme=scheme)
            faults += [(path, width, *each) for each in violations(page, only)]
            if page.evaluate("document.documentElement.scrollWidth") > width:
                faults.append((path, width, "overflows"))
    assert faults == []
