import pytest
from django.test import Client

from labeling import people, projects
from rankloop.accounts.models import Role
from rankloop.catalog import services as catalog
from retrieval import corpora
from tests.cast import Person, load, tasks

NEWCOMER = {"username": "newcomer", "password": "a long enough phrase"}


def member(person):
    return person.user.memberships.get(project=person.project).pk


def link(project, role):
    return "/join/" + people.invite(project, role, 5).partition("/join/")[2]


@pytest.mark.parametrize("by", ["page", "api"])
def test_a_removed_member_loses_session_token_lease_and_invitations_at_once(cast, project, by):
    load(project, tasks(2))
    used = link(project, Role.LABELER)
    cast.one.rank()
    task = cast.one.next()
    assert cast.two.next() is None
    if by == "page":
        assert "are withdrawn" in cast.admin.post(f"people/{member(cast.one)}/", remove="").text
    else:
        assert cast.admin.api("delete", f"members/{member(cast.one)}/").status_code == 204

    tries = [cast.one.get("rank/"), cast.one.script("next"), cast.one.api("post", "next/"), cast.one.submit(task)]
    tries += [cast.one.api("get", f"/assignments/{task['assignment']}/")]
    assert {response.status_code for response in tries} == {404}
    assert cast.two.next()["prompt"] == task["prompt"]
    assert cast.one.browser.post(used).status_code == Client().post(used, NEWCOMER).status_code == 410
    assert project.rankings.filter(status="current").count() == 1


def test_a_demoted_admin_cannot_come_back_by_their_own_invitation(cast, project):
    second = Person("second", Role.ADMIN, project)
    high, low, elsewhere = (
        link(project, Role.ADMIN),
        link(project, Role.LABELER),
        link(projects.create("B"), Role.ADMIN),
    )
    cast.admin.api("put", f"members/{member(second)}/", {"role": "researcher"})
    assert second.get("people/").status_code == 403
    assert [second.browser.get(each).status_code for each in (high, low, elsewhere)] == [410, 200, 200]
    high = link(project, Role.ADMIN)
    cast.admin.api("put", f"members/{member(cast.one)}/", {"role": "researcher"})
    assert Client().get(high).status_code == 200


def test_a_removed_admin_cannot_use_the_projects_models_or_corpora_from_their_own(cast, project):
    outsider = cast.outsider
    people.set_role(project, outsider.user, Role.ADMIN)
    catalog.create("ours", kind="policy", folder="ours", scope="alpha", ready=True)
    corpus = corpora.create("notes", "alpha")

    def reach():
        models = outsider.api("get", "/projects/beta/models/").json()["results"]
        offered = "ours" in outsider.browser.get("/projects/beta/generate/").context["form"].writers
        return len(models), offered, outsider.api("get", f"corpora/{corpus.pk}/").status_code

    assert reach() == (1, True, 200)
    cast.admin.api("delete", f"members/{member(outsider)}/")
    assert reach() == (0, False, 404)


def test_a_removal_that_would_end_nothing_or_leave_no_admin_is_refused(cast):
    people.add_user(cast.researcher.name, Role.LABELER, None)
    assert "role in every project" in cast.admin.api("delete", f"members/{member(cast.researcher)}/").json()["detail"]
    assert cast.admin.api("put", f"members/{member(cast.researcher)}/", {"role": "labeler"}).status_code == 200
    assert "Only another admin" in cast.admin.post(f"people/{member(cast.admin)}/", remove="").text


@pytest.mark.parametrize("role", [None, Role.RESEARCHER])
def test_the_webhooks_of_someone_who_is_no_longer_an_admin_are_deleted(cast, project, role):
    second = Person("second", Role.ADMIN, project)
    second.post("settings/webhooks/", url="https://receiver.invalid/by-page")
    second.api("post", "webhooks/", {"url": "https://receiver.invalid/by-api"})
    cast.admin.api("post", "webhooks/", {"url": "https://receiver.invalid/kept"})
    assert project.webhooks.count() == 3
    people.change_member(second.user.memberships.get(), role, by=cast.admin.user)
    assert project.webhooks.get().url.endswith("kept")
