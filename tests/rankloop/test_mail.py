import re
import threading
from datetime import timedelta

import pytest
from django.core.cache import cache
from django.core.management import call_command
from django.test import Client
from django.utils import timezone

from rankloop.accounts import services
from rankloop.accounts.models import MailLink, User

pytestmark = pytest.mark.once_on_postgresql
OLD, NEW = "a long enough phrase", "another long phrase"
TWICE = {"new_password1": NEW, "new_password2": NEW}


@pytest.fixture
def kim(transactional_db, settings):
    settings.MAIL = {"EMAIL_HOST": "mail"}
    services.new_user("kim", OLD)
    call_command("user", "change", "kim", "--email", "Kim@example.com")
    browser = Client()
    browser.post("/sign-in/", {"login": "kim", "password": OLD})
    yield browser
    cache.clear()  # its table is no model's, so nothing else empties it


def ask(address):
    page = Client().post("/reset-password/", {"email": address}, headers={"Host": "localhost:1"})
    for thread in threading.enumerate():
        if thread.name == "password reset":
            thread.join()
    return page


def link_in(message):
    return re.search(r"http://127.0.0.1:8000(\S+)", message.body)[1]


def test_without_mail_the_sign_in_page_says_whom_to_ask(cast, client):
    assert "Ask an admin for a sign-in link" in client.get("/sign-in/").text
    assert (client.get("/reset-password/").status_code, cast.one.browser.get("/account/email/").status_code) == (
        404,
        404,
    )


def test_a_reset_works_once_and_ends_other_sessions_and_links(kim, client, mailoutbox):
    ask("KIM@example.com")
    ask("kim@example.com")
    first, second = map(link_in, mailoutbox)
    assert mailoutbox[0].to == ["kim@example.com"]
    assert "too short" in client.post(first, dict.fromkeys(TWICE, "short")).text
    assert "Your password is set" in client.post(first, TWICE, follow=True).text
    assert [Client().post(link, TWICE).status_code for link in (first, second)] == [410, 410]
    assert kim.get("/account/").status_code == 302
    assert User.objects.get().check_password(NEW)


def test_a_reset_tells_nothing_of_who_is_known_is_limited_and_expires(kim, mailoutbox):
    pages = {re.sub(r"\w{64}", "", ask(address).text) for address in ("kim@example.com", "nobody@example.com")}
    assert (len(pages), len(mailoutbox)) == (1, 1)
    for address in ("kim@example.com", "nobody@example.com"):
        assert [ask(address).status_code for _ in range(3)] == [200, 200, 429]
    MailLink.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert Client().get(link_in(mailoutbox[-1])).status_code == 410


def test_whoever_has_only_single_sign_on_gets_no_reset(kim, settings, mailoutbox):
    settings.OIDC, user = {"name": "Example"}, User.objects.get()
    user.set_unusable_password()
    user.save()
    user.socialaccount_set.create(provider="oidc", uid="1")
    ask("kim@example.com")
    assert not mailoutbox


def test_an_address_takes_the_password_and_a_link_that_only_its_asker_can_use(kim, cast, mailoutbox):
    assert "not your password" in kim.post("/account/email/", {"email": "new@example.com", "password": NEW}).text
    kim.post("/account/email/", {"email": "new@example.com", "password": OLD})
    [link] = map(link_in, mailoutbox)
    assert cast.one.browser.post(link).status_code == 410
    assert Client().post(link.replace("account/email", "reset-password"), TWICE).status_code == 410
    assert (kim.get(link).status_code, User.objects.get(username="kim").email) == (200, "kim@example.com")
    assert "new@example.com" in kim.post(link, follow=True).text
    assert kim.post(link).status_code == 410
    with pytest.raises(SystemExit, match="Another user has that email address"):
        call_command("user", "add", "two", "--role", "labeler", "--email", "NEW@example.com")
    assert not services.find_user("two")
