"""Every route, as every kind of visitor."""

import re

import pytest
from django.conf import settings
from django.urls import URLPattern, get_resolver, resolve

from labeling import webhooks
from labeling.formats.writing import FORMATS
from rankloop.accounts.models import digest
from rankloop.jobs.models import Job
from tests.cast import finish
from tests.security.markup import dangers_on_page
from tests.security.rules import BY_SESSION, BY_TOKEN, RULES
from tests.security.world import CLIENT_SECRET, KEY, PRIVATE, files, send

pytestmark = pytest.mark.django_db

RISING = ["anonymous", "outsider", "labeler", "researcher", "admin", "site_admin"]
MEET = {name: RISING[RISING.index(name) :] for name in RISING}
MEET |= {"anyone": RISING, "user": RISING[1:], "owner": ["labeler"], "nobody": []}
# So that a request which is let in has something to do.
BODY = {"reason": "Why not", "action": "reject", "role": "researcher", "remove": "", "user_id": PRIVATE, "name": "new"}
SILENT = ["/account/tokens/{token}/revoke/"]  # it does nothing, and answers as if it had


def routes(patterns, prefix=""):
    for each in patterns:
        route = prefix + str(each.pattern).removeprefix("^" if prefix else "")
        yield from [route] if isinstance(each, URLPattern) else routes(each.url_patterns, route)


def ask(world, name, method, path, ids=None, **more):
    url = path.format(**world.ids | (ids or {}))
    return send(world.who.get(name), method, url, BODY, **{"token": path in BY_TOKEN} | more)


def turned_away(response):
    return response.status_code in (401, 403, 404, 405) or response.get("Location", "").startswith("/sign-in/?next=")


def in_vain(response, known=""):
    return not response.changes and PRIVATE not in response.said.replace(known, "")


@pytest.fixture(scope="module")
def secrets(world):
    """The remote model's key and the webhook's secret have each been used in a job that failed."""
    assert "answered HTTP 401" in finish(world.failed_generation).error
    webhooks.announce()
    assert "HTTP 401" in finish(Job.objects.filter(kind="webhook").latest("id")).log()
    hashed = [value for name, value in world.ids.items() if "secret" in name] + [x.token for x in world.who.values()]
    sessions = [person.browser.session.session_key for person in world.who.values()]
    return [KEY, CLIENT_SECRET, settings.SECRET_KEY, world.webhook.secret[6:], *sessions, *hashed, *map(digest, hashed)]


def test_every_route_has_a_rule(world):
    declared = {resolve(path.format(**world.ids)).route for path in RULES}
    assert set(routes(get_resolver().url_patterns)) ^ declared == set()


def test_those_below_a_rule_are_turned_away_with_nothing_changed_or_shown(world):
    before, faults = files(), []
    for path, rules in RULES.items():
        for method, rule in rules.items():
            below = [name for name in RISING if name not in MEET[rule]]
            for name, verb in [*((x, method) for x in below), *((x, "HEAD") for x in below[-1:] if method == "GET")]:
                response = ask(world, name, verb, path)
                # To someone of another project, this one does not exist.
                hidden = name != "outsider" or "{slug}" not in path or response.status_code == 404 or verb == "HEAD"
                known = world.project.name * (name in MEET["labeler"])
                if not ((turned_away(response) or path in SILENT) and hidden and in_vain(response, known)):
                    faults.append((name, verb, path, response.status_code, response.changes))
    assert not faults, "\n".join(map(str, faults))
    assert files() == before


def test_those_who_meet_a_rule_are_let_in_and_shown_no_secret(world, secrets):
    faults, shown, changed = [], 0, 0
    for path, rules in RULES.items():
        for method, rule in rules.items():
            for name in MEET[rule][: 1 if "schema" in path else None]:  # which is slow to make
                response = ask(world, name, method, path)
                shown, changed = shown + (PRIVATE in response.said), changed + bool(response.changes)
                if turned_away(response) or response.status_code >= 500:
                    faults.append((name, method, path, response.status_code))
                faults += [(path, x) for x in secrets if x in response.said and x not in path.format(**world.ids)]
                if response.get("Content-Type", "").startswith("text/html"):
                    faults += [(path, each) for each in dangers_on_page(response.body)]
                    forms = re.findall(r'(?s)<form([^>]*(?:method="post"|hx-post)[^>]*)>(.*?)</form>', response.body)
                    faults += [(path, "no CSRF token") for _, inner in forms if "csrfmiddlewaretoken" not in inner]
                    faults += [
                        (path, "no POST rule") for tag, _ in forms if "action=" not in tag and "POST" not in rules
                    ]
    assert not faults, "\n".join(map(str, faults))
    assert min(shown, changed) > 50  # so a leak or a change is something that the tests here can see


def test_a_method_with_no_rule_does_nothing(world):
    faults = []
    for path, rules in RULES.items():
        if path in BY_TOKEN and "nobody" not in rules.values():
            allowed = set(ask(world, "site_admin", "TRACE", path)["Allow"].split(", ")) - {"HEAD", "OPTIONS"}
            faults += [(method, path) for method in allowed ^ set(rules)]
        elif path in BY_SESSION and "anyone" not in rules.values():
            below = RISING[: max(0, RISING.index((MEET[next(iter(rules.values()))] or RISING)[0]))][-1:]
            for method in {"GET", "POST", "PUT"} - set(rules):
                faults += [(method, path, x) for x in ask(world, "site_admin", method, path).changes]
                faults += [(method, path, name) for name in below if ask(world, name, method, path).status_code == 200]
    assert not faults, "\n".join(map(str, faults))


def test_a_session_changes_nothing_without_a_csrf_token(world):
    for path, rules in RULES.items():
        for method in set(rules) - {"GET"}:
            response = ask(world, "site_admin", method, path, token=False, checks_csrf=True)
            assert (response.status_code, response.changes) == (401 if path in BY_TOKEN else 403, []), path
            assert path in BY_TOKEN or "403_csrf.html" in [each.name for each in response.templates], path


@pytest.mark.parametrize("ids", ["alpha's", "too large"])
def test_ones_own_project_has_none_of_anothers_objects(world, ids):
    numbers = {name: 10**30 for name, value in world.ids.items() if isinstance(value, int) and ids == "too large"}
    before, faults = files(), []
    for path, rules in RULES.items():
        if set(re.findall(r"\{(\w+)\}", path)) - {"slug", "method", "assistant"} and "anyone" not in rules.values():
            for method in rules:
                response = ask(world, "outsider", method, path, numbers | {"slug": "beta"})
                absent = response.status_code in (404, 410) or "upload is gone" in response.said or path in SILENT
                if not in_vain(response) or not absent:
                    faults.append((method, path, response.status_code, response.changes))
    assert not faults, "\n".join(map(str, faults))
    assert files() == before


def test_lists_and_forms_of_ones_own_project_show_nothing_of_another(world):
    query = "?run={run}&run={run}&clone={run}&corpus={corpus}&since=v1&column=bm25"
    for path, rules in RULES.items():
        if "GET" in rules and "{slug}" in path:
            url = (path + query).format(**world.ids | {"slug": "beta"})
            said = send(world.who["outsider"], "GET", url).said
            assert PRIVATE not in said, path
            assert "alpha-round" not in said, path


def test_no_export_and_no_file_of_a_job_holds_a_secret(world, secrets):
    asked = [f"format={name}" for name in FORMATS] + ["format=native&all=1&names=1", f"snapshot={world.snapshot.name}"]
    exports = [send(world.who["admin"], "GET", f"/api/v1/projects/alpha/export/?{query}") for query in asked]
    assert {response.status_code for response in exports} == {200}
    kept = [path.read_text(errors="replace") for job in Job.objects.all() for path in job.folder.rglob("*.*")]
    everything = " ".join([*(response.said for response in exports), *kept, str(list(Job.objects.values()))])
    assert "[key]" in everything
    assert [secret for secret in secrets if secret in everything] == []


def test_a_researcher_gets_neither_names_nor_a_reranker_of_their_choice(world):
    for url in ("/api/v1/projects/alpha/export/?names=1", "/projects/alpha/export/?format=native&names=1"):
        assert [send(world.who[name], "GET", url).status_code for name in ("researcher", "admin")] == [403, 200]
    url, body = f"/api/v1/projects/alpha/corpora/{world.corpus.pk}/search/", {"queries": ["a"], "reranker": "judge"}
    assert send(world.who["researcher"], "POST", url, body).status_code == 403
