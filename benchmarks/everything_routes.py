"""Times every route of an install for everything.py, as JSON. Each request is made in this process and taken back."""

import io
import json
import re
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import django

# What is sent, by the end of a route's address; each entry is timed. A page's form gets its JSON's fields.
ONLY = {"model": "base", "preset": "quick"}
LAUNCH = ONLY | {"method": "rm", "name": "new"}
QUERIES = {
    "/prompts/": ["", "q=nowhere", "state=gold", "state=unranked&split=test", "user_id=nobody", "source=source-29"],
    "/rankings/": ["", "q=nowhere", "state=rejected", "labeler=crew-199", "labeler=crew-0&split=test"],
    "/tasks/": ["", "state=disputed", "state=free", "state=gold"],
    "/snapshots/{snapshot}/": ["", "since=v1"],
    "/diff/": ["since=v1"],
    "/export/": ["", "format=pairs&split=test"],
    "/erase/": ["user_id=user-0"],
    "/audit/": ["", "user=nobody", "action=nothing"],
    "/runs/compare/": ["run={run}"],
    "/search/": ["q=how to learn a language"],
    "/documents/": ["", "q=99"],
    "/jobs/": ["", "state=failed"],
}
SETTINGS = [{"lease_minutes": 20}, {"labelers_per_task": 2}, {"duplicate_prefix": 100}]
BODIES: dict[str, list[dict[str, Any]]] = {
    "/new-project/": [{"name": "new", "k": 4, "labelers_per_task": 1, "preset": "plain"}],
    "/projects/": [{"name": "new"}],
    "/{slug}/": SETTINGS,
    "/settings/": SETTINGS[:1],
    "/questions/": [{"preset": "plain"}],
    "/guidelines/": [{"text": "Be brief."}],
    "/tokens/": [{"name": "new"}],
    "/account/": [{"name": "new"}],
    "/work/next/": [{"next": {"kind": "rank"}}, {"next": {"kind": "write"}}],
    "/skip/": [{"reason": "Unclear", "report": True}],
    "/draft/": [{"draft": {"comment": "Later"}}],
    "/demonstration/": [{"text": "An answer."}],
    "/{slug}/ask/": [{"prompt": "A new question"}],
    "/prompts/": [{"prompt": "A new question"}],
    "/{task}/": [{"action": "ask"}, {"action": "gold", "ranks": [1, 2], "rank": [1, 2]}],
    "/{ranking}/": [{"action": "reject"}],
    "/{demonstration}/": [{"action": "reject"}],
    "/{prompt}/": [{"action": "uphold"}],
    "/{labeler}/": [{"action": "pause"}, {"action": "exclude"}],
    "/{member}/": [{"role": "researcher"}],
    "/people/": [{"role": 1, "places": 1}],
    "/invitations/": [{"role": "labeler"}],
    "/erase/": [{"user_id": "user-0"}],
    "/erasures/": [{"user_id": "user-0"}],
    "/corpora/": [{"name": "new"}],
    "/search/": [{"queries": ["how to learn a language"]}],
    "/remove/": [{"document": "1"}],
    "/changes/": [{"deleted": ["1"]}],
    "/{corpus}/ask/": [{"question": "How to learn a language?", "model": "base", "settings": {"max_new_tokens": 4}}],
    "/playground/": [{"prompt": "Hello", "models": ["base"], "settings": {"max_new_tokens": 4}, "max_new_tokens": 4}],
    "/generate/": [{"models": ["base"], "k": 4}],
    "/generations/": [{"models": ["base"]}],
    "/studies/": [{"a": "base", "b": "main-round-1-sft"}],
    "/runs/": [LAUNCH],
    "/forecast/": [LAUNCH, LAUNCH | {"method": "sft"}],
    "/{method}/forecast/": [LAUNCH],
    "/{method}/": [LAUNCH],
    "/evaluations/": [{"models": ["base"]}],
    "/assist/": [{"model": "reward"}],
    "/{assistant}/": [{"model": "reward"}],
    "/assistance/": [{"kind": "order", "model": "reward"}],
    "/rounds/": [ONLY],
    "/rounds/new/": [ONLY],
    "/rounds/new/forecast/": [ONLY],
}
WITH_A_FILE = ("/import/", "/uploads/", "/documents/", "/pretraining-texts/", "/corpora/{corpus}/")
NAMED = ("action", "next", "method", *(name for each in SETTINGS for name in each))  # what tells variants apart
PASSWORD = "a long one for the benchmark"


def _objects(receiver: str) -> tuple[Any, dict[str, Any]]:
    """The labeler with the most work, as an admin; and what the addresses in tests/security/rules.py name."""
    from labeling import people, projects, webhooks
    from labeling.importing import job as importing
    from labeling.models import Demonstration
    from labeling.work import leases
    from rankloop import uploads
    from rankloop.accounts import services as accounts
    from rankloop.accounts.models import Role, Token
    from rankloop.jobs import services as jobs
    from rankloop.jobs.models import Job
    from retrieval import corpora
    from training import rounds

    project, user = projects.find("main"), people.add_user("crew-0", Role.ADMIN, None)
    user.set_password(PASSWORD)
    user.save()
    for number in range(1, 200):
        people.add_user(f"crew-{number}", Role.LABELER, project)
    upload = uploads.stage("main", [("more.txt", io.BytesIO(b"One more"))])
    invitation, last = people.invite(project, Role.LABELER, 9), rounds.latest(project)
    assert last
    # Two snapshots have this file, so that discarding one leaves it.
    twin = project.snapshots.latest("id")
    twin.pk, twin.name, twin.job = None, "twin", jobs.enqueue("snapshot", "Snapshot", "main", {})
    twin.save()
    found = {
        "assignment": leases.lease(project, "crew-0", Role.ADMIN),
        "writing": leases.lease(project, "crew-0", Role.ADMIN, "write"),
        "prompt": project.prompts.latest("id"),
        "held_back": project.prompts.exclude(held_back="").latest("id"),
        "task": next(x for x in project.tasks.filter(study=None).order_by("-id")[:99] if len(x.candidate_ids) == 2),
        "ranking": project.rankings.latest("id"),
        "demonstration": Demonstration.objects.latest("id"),
        "labeler": project.labelers.get(name="crew-0"),
        "member": project.memberships.latest("id"),
        "token": Token.issue(user=user, name="Spare")[0],
        "invitation": project.invitations.get(),
        "finished_import": Job.objects.filter(kind="import").earliest("id"),
        "queued_import": importing.start(project, importing.Options(), upload=upload),
        "failed_generation": last.jobs.get(kind="generate"),
        "evaluation": last.jobs.get(kind="evaluate"),
        "study": project.studies.get(),
        "webhook": webhooks.add(project, receiver),
        "snapshot": twin,
        "corpus": corpora.find("notes", None),
        "spare_corpus": corpora.create("spare", "main"),
        "run": last.policy,
        "round": last,
    }
    jobs.cancel(found["queued_import"])  # or an erasure would be refused
    jobs.cancel(twin.job)
    ranks = {"ranks": {key: rank for rank, (key, _) in enumerate(found["assignment"].shown, 1)}}
    BODIES.update({"/submit/": [ranks | {"next": {"kind": "rank"}}], "/ranking/": [ranks]})
    BODIES.update({"/imports/": [{"upload": upload}], "/imports/preview/": [{"upload": upload}]})
    BODIES.update({"/webhooks/": [{"url": f"{receiver}/more"}], "/release/": [{"prompts": [found["held_back"].pk]}]})
    BODIES["/sign-in/"] = [{"login": "crew-0", "password": PASSWORD}]
    return user, {name: each.pk for name, each in found.items()} | {
        **dict.fromkeys(("confirm_secret", "reset_secret", "nothing"), "none"),
        "slug": "main",
        "method": "all",
        "assistant": "order",
        "upload": upload,
        "invitation_secret": invitation.split("/")[-2],
        "link_secret": accounts.sign_in_link(user).split("/")[-2],
    }


def _variants(table: dict[str, Any], path: str, otherwise: Any) -> list[Any]:
    ends = [end for end in table if path.removesuffix("decision/").endswith(end)]
    return table[max(ends, key=len)] if ends else [otherwise]


@contextmanager
def _taken_back() -> Iterator[None]:
    from django.db import transaction

    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def _timed(client: Any, user: Any, method: str, url: str, **request: Any) -> dict[str, Any]:
    """The best of three, or of those that fit in a second or so. A download is timed to its first block."""
    from django.db import connection

    tries: list[dict[str, Any]] = []

    def note(execute: Any, sql: str, *rest: Any) -> Any:
        queries.extend([sql] * ("SAVEPOINT" not in sql))
        return execute(sql, *rest)

    while len(tries) < 3 and sum(each["cpu"] for each in tries) < 1:
        queries: list[str] = []
        with _taken_back():
            client.cookies.clear()
            if not url.endswith("/sign-in/"):
                client.force_login(user)
            began, cpu = time.perf_counter(), time.process_time()
            with connection.execute_wrapper(note):
                response = getattr(client, method.lower())(url, **request)
                if response.streaming:
                    next(iter(response), None)
            times = {"seconds": time.perf_counter() - began, "cpu": time.process_time() - cpu}
        request.get("data", {}).get("file", io.BytesIO()).seek(0)
        wrote = any(re.match(r"\s*(INSERT|UPDATE|DELETE)", sql) for sql in queries)
        note_ = str(response.status_code) + " stored nothing" * (method != "GET" and not wrote)
        tries.append(times | {"queries": len(queries), "note": note_})
    return min(tries, key=lambda each: each["seconds"])


def measure(only: str, receiver: str) -> dict[str, Any]:
    from django.forms import model_to_dict
    from django.test import Client
    from django.urls import get_resolver, resolve

    from labeling import projects
    from rankloop.accounts.models import Token
    from tests.security.rules import BY_TOKEN, RULES
    from tests.security.test_routes import routes

    user, ids = _objects(receiver)
    missing = set(routes(get_resolver().url_patterns)) - {resolve(path.format(**ids)).route for path in RULES}
    assert not missing, f"tests/security/rules.py lacks {missing}"
    client, planned = Client(HTTP_HOST="127.0.0.1"), {}
    headers = {"Authorization": f"Token {Token.issue(user=user, name='Benchmark')[1]}"}
    for path, method in ((path, method) for path, rules in RULES.items() for method in rules):
        deletes = method == "DELETE" or path.endswith("/delete/")
        url = path.format(**ids | {"corpus": ids["spare_corpus" if deletes else "corpus"]})
        for given in _variants(QUERIES, path, "") if method == "GET" else _variants(BODIES, path, {}):
            label = given if method == "GET" else " ".join(f"{k}={v}" for k, v in given.items() if k in NAMED)
            if not re.search(only, name := f"{method} {path.replace('/projects/{slug}', '/P')} {label}".strip()):
                continue
            request: dict[str, Any] = {"headers": headers if path in BY_TOKEN else {}}
            if method == "POST" and path.endswith(WITH_A_FILE):
                request["data"] = {"file": (file := io.BytesIO(b"One more")), "files": file}
                file.name = "more.txt"
            elif method != "GET" and (path in BY_TOKEN or "/work/" in path):
                request |= {"data": given, "content_type": "application/json"}
            elif method != "GET":
                request["data"] = (model_to_dict(projects.find("main")) if "/settings/" in path else {}) | given
            query = f"?{given.format(**ids)}" if method == "GET" and given else ""
            planned[name] = partial(_timed, client, user, method, url + query, **request)
    # What a large write leaves in SQLite's log slows every later read of this transaction, so those come last.
    order = sorted(
        planned, key=lambda name: ("duplicate_prefix" in name, bool(re.search("exclude|per_task|release", name)))
    )
    return {name: planned[name]() for name in order}


if __name__ == "__main__":
    django.setup()
    # Nothing is sent to the webhook; its address is this process's own all the same.
    with socket.create_server(("127.0.0.1", 0)) as held, _taken_back():
        print(json.dumps(measure(sys.argv[1], f"http://127.0.0.1:{held.getsockname()[1]}")))
