import errno
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from labeling import people
from labeling.models import Ranking
from labeling.work import submitting
from rankloop.accounts.models import Role
from rankloop.jobs import services
from rankloop.jobs.models import Worker
from tests.cast import load, tasks
from tests.provider import provider
from tests.waiting import eventually

pytestmark = pytest.mark.once


def test_a_ranking_that_gets_a_503_stays_in_the_outbox_and_is_sent_again(cast, project, visit, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    load(project, tasks(2, 2))
    page = visit(cast.one, "history/")
    page.clock.install()
    page.goto("rank/")
    expect(page.locator("#task")).to_be_visible()
    monkeypatch.setattr(submitting, "submit_ranking", full)
    with page.expect_response(lambda response: response.status == 503):
        for key in ("1", "1", "Enter"):
            page.keyboard.press(key)
    expect(page.locator("#offline")).to_be_visible()
    monkeypatch.undo()
    page.clock.fast_forward(3000)
    eventually(Ranking.objects.exists, pause=lambda seconds: page.wait_for_timeout(seconds * 1000))
    expect(page.locator("#offline")).to_be_hidden()
    assert Ranking.objects.get().ranks == [1, 1]


def test_the_workers_page_follows_the_queues_and_asks_only_its_own_host(cast, visit, live_server, violations):
    people.add_user(cast.boss.name, Role.ADMIN, None)
    services.enqueue("train", "Waiting", "alpha", {})
    page, asked = visit(cast.boss, "/projects/"), []
    page.clock.install()
    page.on("request", lambda request: asked.append(request))
    page.get_by_role("link", name="Workers").click()
    expect(page.locator(".notice.error")).to_contain_text("train queue has 1 job and no live worker")
    Worker.objects.create(host="trainer", pid=1, queues=["train"])
    assert not violations(page)
    page.clock.fast_forward(3000)
    expect(page.locator("#workers")).to_contain_text("trainer")
    expect(page.locator(".notice.error")).to_have_count(0)
    assert all(request.url.startswith(live_server.url) for request in asked)
    assert len(next(r for r in asked if "hx-request" in r.headers).headers["x-csrftoken"]) == 64


def test_an_invited_person_joins_through_the_provider(project, live_server, new_page, settings, monkeypatch):
    """The provider is another origin, to which the content security policy lets no form lead."""
    page = new_page(base_url=live_server.url)
    with provider(settings, monkeypatch) as oidc:
        oidc.claims = {"sub": "1", "email": "kim@example.com", "email_verified": True}
        page.goto(urlsplit(people.invite(project, Role.LABELER, 1)).path)
        page.get_by_role("link", name="Sign in").click()
        page.get_by_role("button", name="Sign in with Example").click()
        page.get_by_role("button", name="Allow").click()
        expect(page.locator(".me")).to_have_text("kim")
    assert project.memberships.get().user.email == "kim@example.com"


def test_a_live_page_says_when_it_cannot_be_refreshed(cast, project, visit):
    page = visit(cast.admin, f"jobs/{services.enqueue('train', 'Waiting', project.slug, {}).pk}/")
    page.context.set_offline(True)
    expect(page.locator("#unanswered")).to_be_visible()
    page.context.set_offline(False)
    expect(page.locator("#unanswered")).to_be_hidden()
    page.context.clear_cookies()
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
