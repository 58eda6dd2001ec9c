import re
import stat
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from django.conf import settings
from django.core.management import call_command
from django.test import Client
from django.utils import timezone

from labeling import people
from rankloop.accounts import services
from rankloop.accounts.models import Role, SignInLink, Token, User

PASSWORD = "a long enough phrase"


def link_for(user):
    return urlsplit(services.sign_in_link(user)).path


def test_defaults_are_safe(db, client):
    assert not User.objects.exists()
    assert len(settings.SECRET_KEY) > 50
    assert stat.S_IMODE((settings.HOME / "secret_key").stat().st_mode) == 0o600
    assert client.get("/accounts/signup/").status_code == 404
    assert client.get("/").url == "/sign-in/?next=/"
    assert "default-src 'self'" in client.get("/sign-in/").headers["Content-Security-Policy"]


def test_a_link_signs_in_once_and_a_preview_does_not_use_it_up(db, client):
    link = link_for(services.new_user("one"))
    assert Client().get(link).status_code == 200
    assert client.post(link).url == "/"
    assert client.get("/account/").status_code == 200
    assert Client().post(link).status_code == 410


def test_a_link_expires(db, client):
    link = link_for(services.new_user("one"))
    SignInLink.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert client.post(link).status_code == 410


def test_a_password_is_set_after_a_link_and_then_needs_the_old_one(db, client):
    client.post(link_for(services.new_user("one")))
    assert client.post("/account/password/", {"new_password1": PASSWORD, "new_password2": PASSWORD}).status_code == 302
    assert "old_password" in client.get("/account/password/").text
    assert Client().post("/sign-in/", {"login": "One", "password": PASSWORD}).url == "/"


def test_failed_sign_ins_are_limited(db, client):
    services.new_user("one", PASSWORD)
    for _ in range(5):
        client.post("/sign-in/", {"login": "one", "password": "wrong"})
    assert "Too many failed" in client.post("/sign-in/", {"login": "one", "password": PASSWORD}).text


def test_a_token_is_shown_once_stored_hashed_and_can_be_revoked(cast):
    person = cast.labeler
    person.token = re.search('value="([0-9a-f]{64})"', person.browser.post("/account/", {"name": "mine"}).text)[1]
    assert person.token not in person.browser.get("/account/").text + str(list(Token.objects.values()))
    assert person.api("post", "next/").status_code == 204
    token = Token.objects.get(name="mine")
    cast.admin.browser.post(f"/account/tokens/{token.pk}/revoke/")
    assert person.api("post", "next/").status_code == 204
    person.browser.post(f"/account/tokens/{token.pk}/revoke/")
    assert person.api("post", "next/").status_code == 401


def test_guesses_at_the_old_password_are_limited(db, client):
    client.force_login(services.new_user("one", PASSWORD))
    answers = [client.post("/account/password/", {"old_password": "wrong"}).status_code for _ in range(6)]
    assert answers == [200] * 5 + [429]


def test_switching_a_user_off_ends_sessions_tokens_and_links_for_good(cast):
    person, link = cast.labeler, link_for(cast.labeler.user)
    asleep = Client()
    asleep.force_login(person.user)
    people.invite(person.project, Role.LABELER, 2)
    call_command("user", "disable", "labeler")
    assert not people.open_invitations()
    assert (person.get("rank/").status_code, person.api("post", "next/").status_code) == (302, 401)
    with pytest.raises(SystemExit, match="switched off"):
        call_command("user", "token", "labeler")
    call_command("user", "enable", "labeler")
    assert (asleep.get("/account/").status_code, person.api("post", "next/").status_code) == (302, 401)
    assert Client().post(link).status_code == 410
    assert Client().post(link_for(person.user)).url == "/"
