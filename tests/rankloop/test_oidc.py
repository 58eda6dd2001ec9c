from urllib.parse import urlsplit

import pytest
import requests
from django.core.management import call_command
from django.test import Client

from labeling import labelers, people
from rankloop.accounts import mail, services
from rankloop.accounts.models import Role, User
from rankloop.audit.models import Event
from tests.provider import provider

pytestmark = pytest.mark.once_on_postgresql


@pytest.fixture
def oidc(settings, monkeypatch):
    with provider(settings, monkeypatch) as state:
        yield state


def way_back(client, next_url=""):
    address = client.post("/oidc/start/", {"next": next_url})["Refresh"].removeprefix("0; url=")
    return requests.post(address, allow_redirects=False).headers["Location"]


def sign_in(oidc, client=None, next_url="", **claims):
    """The name of the user who is signed in afterwards, and the page."""
    oidc.claims, client = claims, client or Client()
    page = client.get(way_back(client, next_url), follow=True)
    return page.wsgi_request.user.get_username(), page


def test_without_a_provider_there_is_no_such_way_in(db, client):
    assert (client.post("/oidc/start/").status_code, client.get("/oidc/callback/").status_code) == (404, 404)
    assert "/oidc/" not in client.get("/sign-in/").text


@pytest.mark.parametrize(
    "claims",
    [
        {"preferred_username": "admin"},
        {"email": "kim@example.com"},
        {"email": "kim@example.com", "email_verified": "false"},
        {"email": "\N{KELVIN SIGN}im@example.com", "email_verified": True},
        {"email": "other@example.com", "email_verified": True},
    ],
)
def test_a_matching_name_or_an_unverified_address_lets_nobody_in(cast, oidc, claims):
    mail.set_address(cast.admin.user, "kim@example.com")
    name, page = sign_in(oidc, sub="1", **claims)
    assert (name, User.objects.count()) == ("", 1)
    assert "No user here belongs to that account" in page.text


def test_a_verified_address_connects_once_and_then_the_subject_decides(cast, oidc):
    mail.set_address(cast.admin.user, "kim@example.com")
    verified = {"email": "Kim@example.com", "email_verified": True}
    name, page = sign_in(oidc, next_url="/account/", sub="1", **verified)
    assert (name, page.wsgi_request.path) == ("admin", "/account/")
    assert sign_in(oidc, next_url="https://elsewhere.example/", sub="1")[1].wsgi_request.path == "/projects/alpha/"
    assert sign_in(oidc, sub="2", **verified)[0] == ""
    assert [(each.action, each.details) for each in Event.objects.order_by("id")[:2]] == [
        ("connected single sign-on", {}),
        ("signed in", {"by": "single sign-on"}),
    ]
    services.disable(cast.admin.user)
    assert sign_in(oidc, sub="1", **verified)[0] == ""


def test_an_account_is_connected_to_one_user_and_only_at_its_own_provider(cast, oidc, settings, monkeypatch):
    assert "You can now sign in with Example" in sign_in(oidc, cast.one.browser, sub="1")[1].text
    name, page = sign_in(oidc, cast.two.browser, sub="1")
    assert (name, "connected to another user" in page.text) == ("two", True)
    assert sign_in(oidc, sub="1")[0] == "one"
    cast.one.browser.post("/oidc/disconnect/")
    assert sign_in(oidc, sub="1")[0] == ""
    sign_in(oidc, cast.one.browser, sub="1")
    with provider(settings, monkeypatch) as another:
        assert sign_in(another, sub="1")[0] == ""


def test_an_invitation_makes_a_new_user_under_a_name_that_nobody_has(cast, project, oidc):
    labelers.ensure(project, [f"{cast.admin.name}-2"])
    invitation = urlsplit(people.invite(project, Role.LABELER, 1)).path
    name, page = sign_in(oidc, next_url=invitation, sub="1", preferred_username="admin", email="kim@example.com")
    assert (name, page.wsgi_request.path) == ("admin-3", "/projects/alpha/rank/")
    assert User.objects.values_list("email", "role").get(username=name) == ("", None)
    assert sign_in(oidc, next_url=invitation, sub="2", preferred_username="late")[0] == ""
    assert User.objects.count() == 2


@pytest.mark.parametrize("wrong", [{"aud": "another"}, {"iss": "https://elsewhere.example"}, {"exp": 1}, {"sub": "2"}])
def test_an_id_token_for_something_else_is_refused(cast, oidc, wrong):
    sign_in(oidc, cast.one.browser, sub="1")
    oidc.in_token = wrong
    name, page = sign_in(oidc, sub="1")
    assert (name, "did not succeed" in page.text) == ("", True)


def test_the_way_back_works_once_and_only_in_the_browser_that_left(cast, oidc):
    sign_in(oidc, cast.one.browser, sub="1")
    own, other = Client(), Client()
    back, others = way_back(own), way_back(other)
    assert other.get(back).url == "/sign-in/"
    assert other.get(f"{way_back(own).partition('&')[0]}&{others.partition('&')[2]}").url == "/sign-in/"  # by PKCE
    assert own.get(back).url == "/"
    assert "did not succeed" in own.get(back, follow=True).text


def test_a_provider_that_is_down_is_reported(db, client, settings, monkeypatch, capsys):
    with provider(settings, monkeypatch):
        call_command("doctor", "--only", "oidc")
        assert "/oidc/callback/" in capsys.readouterr().out
        back = way_back(client)
    assert "did not succeed" in client.get(back, follow=True).text
    assert "did not succeed" in client.post("/oidc/start/", follow=True).text
    with pytest.raises(SystemExit, match="Not in order: oidc"):
        call_command("doctor", "--only", "oidc")
