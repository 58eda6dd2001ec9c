"""A project with one of everything, another project beside it, and people of every role. No model is run."""

import io
import json
import re
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from types import SimpleNamespace

from django.conf import settings
from django.db import connection, transaction
from django.test import Client
from django.utils import timezone

from labeling import generation, labelers, people, projects, snapshots, studies, webhooks
from labeling.importing import job as importing
from labeling.importing.files import Options
from labeling.models import Demonstration
from rankloop import uploads
from rankloop.accounts import services as accounts
from rankloop.accounts.models import MailLink, Role, Token
from rankloop.audit.models import Event
from rankloop.catalog import services as catalog
from rankloop.jobs.models import Job, State
from retrieval import building, corpora
from tests import tiny
from tests.cast import Cast, Person, finish, import_file, load, tasks
from training import rounds, texts
from training.models import Run

PRIVATE = "zebra"  # is in all that only the project's members may know
KEY, CLIENT_SECRET = "sk-test-0123456789abcdefghij", "client-9876543210"  # a remote model's, and single sign-on's
REWARD = {"architectures": ["LlamaForSequenceClassification"], "id2label": {"0": "score"}}


def model_folder(folder, **config):
    """Enough of one to be queued for training."""
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps({"model_type": "llama", **config}))
    return folder


def fill(project, word):
    more = {"prompt": f"About {word}", "split": "test", "user_id": word, "responses": [f"{word} A", f"{word} B"]}
    load(project, [more, more | {"prompt": f"about {word}."}, *tiny.records(), *tasks(4, 2, source=word)])


def build(folder, server):
    """`server` is the address of a remote model and of a webhook's receiver."""
    project = projects.create(f"Alpha {PRIVATE}", "alpha")
    cast, ids = Cast(project), {"slug": "alpha", "method": "sft", "assistant": "judge", "nothing": "nothing/"}
    names = ("labeler", "researcher", "admin", "outsider")
    who = {name: getattr(cast, name) for name in names} | {"site_admin": Person("root", Role.ADMIN, None)}
    other = cast.outsider.user.memberships.get().project
    who["site_admin"].project = project
    fill(project, PRIVATE)
    fill(other, "yak")
    projects.set_guidelines(project, f"Mind the {PRIVATE}.")
    ids["assignment"] = cast.labeler.rank()["assignment"]
    ids["writing"] = cast.labeler.api("post", "next/?kind=write").json()["assignment"]
    labelers.ensure(project, ["researcher", "admin", "root"])  # or their first request would, and count as a change
    labelers.ensure(other, ["outsider"])

    webhook = webhooks.add(project, f"{server}/{PRIVATE}")
    ids["invitation_secret"] = people.invite(project, Role.LABELER, 9).split("/")[-2]
    ids["link_secret"] = accounts.sign_in_link(cast.labeler.user).split("/")[-2]
    for purpose in MailLink.Purpose:
        link = {
            "user": cast.labeler.user,
            "address": "a@example.org",
            "expires_at": timezone.now() + timedelta(hours=1),
        }
        ids[f"{purpose.name.lower()}_secret"] = MailLink.issue(purpose=purpose, **link)[1]
    imported = import_file(project, [{"prompt": f"More {PRIVATE}"}, {"bad": PRIVATE}], f"{PRIVATE}.jsonl")
    ids["upload"] = uploads.stage("alpha", [(f"{PRIVATE}.txt", io.BytesIO(PRIVATE.encode()))])
    finish((snapshot := snapshots.take(project, f"{PRIVATE}-data")).job)
    corpus = corpora.create(f"{PRIVATE}-notes", "alpha")
    documents = [(f"{PRIVATE}.txt", io.BytesIO(PRIVATE.encode()))]
    assert not finish(building.start(corpus, documents, building.check(building.Change(), None))).error

    catalog.add_folder("base", model_folder(folder / "base"))
    catalog.add_folder("judge", model_folder(folder / "judge", **REWARD))
    catalog.add_server("remote", server, "", "REMOTE_KEY", 1, 5)
    start = catalog.create(f"{PRIVATE}-start", kind="policy", folder=str(folder / "base"), scope="alpha", ready=True)
    text = texts.store(project, f"{PRIVATE}.txt", io.BytesIO(PRIVATE.encode()))
    own_round = rounds.start(project, rounds.Request(start.name, text), None)
    for run in Run.objects.order_by("-id"):  # SFT comes last
        model_folder(run.checkpoint.path, note=PRIVATE)
        run.checkpoint.ready = True
        run.checkpoint.save()
    own_round.jobs.exclude(kind="evaluate").update(state=State.SUCCEEDED)
    own_round.jobs.filter(kind="evaluate").update(state=State.CANCELLED)

    objects = {
        "prompt": project.prompts.earliest("id"),
        "held_back": project.prompts.filter(held_back="duplicate").earliest("id"),
        "task": project.tasks.earliest("id"),
        "ranking": project.rankings.latest("id"),
        "demonstration": Demonstration.objects.filter(prompt__project=project).earliest("id"),
        "labeler": project.labelers.get(name="labeler"),
        "member": cast.labeler.user.memberships.get(),
        "token": Token.issue(user=cast.labeler.user, name=PRIVATE)[0],
        "invitation": project.invitations.get(),
        "finished_import": imported,
        "queued_import": importing.start(project, Options(), upload=ids["upload"]),
        "failed_generation": generation.start(project, ["remote"], 2, {"limit": 1}, None),
        "study": studies.start(project, start.name, "base", {}, None, None),
        "evaluation": own_round.jobs.get(kind="evaluate"),
        "webhook": webhook,
        "snapshot": snapshot,
        "corpus": corpus,
        "run": run,
        "round": own_round,
        "text": text,
    }
    ids |= {name: each.pk for name, each in objects.items()}
    Event.objects.create(user="admin", project="alpha", action=f"named the {PRIVATE}")
    yaks = corpora.create("yak-notes", "beta")
    return SimpleNamespace(yaks=yaks, project=project, other=other, who=who, ids=ids, start=start, **objects)


def files():
    return {path for path in settings.HOME.rglob("*") if path.is_file() and "sqlite3" not in path.name}


@contextmanager
def undone():
    """Yields the list of the statements that change a row meanwhile, and then takes them back."""
    changes, marks = [], {}

    def note(execute, sql, parameters, many, context):
        result = execute(sql, parameters, many, context)
        verb = re.match(r"\s*(INSERT|UPDATE|DELETE|)", sql)[1]
        if verb == "INSERT" or (verb and context["cursor"].rowcount):
            changes.append(sql[:60])
        elif sql.startswith("SAVEPOINT"):
            marks[sql.split()[-1]] = len(changes)
        elif sql.startswith("ROLLBACK TO"):
            del changes[marks[sql.split()[-1]] :]
        return result

    with transaction.atomic():
        with connection.execute_wrapper(note):
            yield changes
        transaction.set_rollback(True)


@cache
def _client(checks_csrf):
    return Client(enforce_csrf_checks=checks_csrf)  # a new one would list the static files again


def send(person, method, url, data=None, token=None, checks_csrf=False):
    """One request that leaves nothing behind: as a script to the API, else as a browser. None is not signed in."""
    browser, by_token = _client(checks_csrf), url.startswith("/api/") if token is None else token
    headers = {"Authorization": f"Token {person.token}"} if person and by_token else {}
    browser.cookies.clear()
    if person and not by_token:
        browser.cookies.load({name: each.value for name, each in person.browser.cookies.items()})
    began = timezone.now()
    with undone() as changes:
        if method == "POST" and not by_token and "/work/" not in url:
            response = browser.post(url, data or {})
        else:
            body = "" if method in ("GET", "HEAD") else json.dumps(data or {})
            response = browser.generic(method, url, body, "application/json", headers=headers)
        body = response.getvalue().decode(errors="replace")
        queued = list(Job.objects.filter(created_at__gte=began).values_list("params", flat=True)) if changes else []
    response.changes, response.body, response.queued = changes, body, queued
    response.said = f"{body} {response.headers} {[str(x) for x in getattr(response.wsgi_request, '_messages', [])]}"
    return response
