"""The users and the data that most tests need."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from django.db import connection
from django.test import Client

from labeling import people, projects, screening
from labeling.exporting.export import Export
from labeling.formats import reading
from labeling.importing import job as importing
from labeling.importing.files import Options
from labeling.importing.store import Store
from rankloop import uploads
from rankloop.accounts.models import Role, Token
from rankloop.jobs import supervisor
from rankloop.text.decoding import Row


class Person:
    def __init__(self, name, role, project):
        self.name, self.project = name, project
        self.user = people.add_user(name, role, project)
        self.token = Token.issue(user=self.user, name="test")[1]
        self.browser = Client()
        self.browser.force_login(self.user)

    def api(self, method, path, data=None, **arguments):
        """A path without a leading slash is within the project."""
        url = f"/api/v1{path}" if path.startswith("/") else f"/api/v1/projects/{self.project.slug}/{path}"
        if method != "get":
            arguments.setdefault("content_type", "application/json")
        return getattr(Client(), method)(url, data, headers={"Authorization": f"Token {self.token}"}, **arguments)

    def get(self, path, **query):
        return self.browser.get(f"/projects/{self.project.slug}/{path}", query)

    def post(self, path, **data):
        return self.browser.post(f"/projects/{self.project.slug}/{path}", data, follow=True)

    def script(self, path, **data):
        """A request as the labeling page's script makes it."""
        return self.browser.post(f"/projects/{self.project.slug}/work/{path}/", data, content_type="application/json")

    def next(self):
        response = self.api("post", "next/")
        assert response.status_code in (200, 204), response.content
        return response.json() if response.status_code == 200 else None

    def submit(self, task, ranks=None, **more):
        """`ranks` are given by the end of each text; by default the texts' own order is the ranking."""
        texts = sorted(candidate["text"] for candidate in task["candidates"])
        by_id = {c["id"]: ranks[c["text"][-1]] if ranks else texts.index(c["text"]) + 1 for c in task["candidates"]}
        return self.api("post", f"/assignments/{task['assignment']}/ranking/", {"ranks": by_id, **more})

    def rank(self, ranks=None, **more):
        task = self.next()
        response = self.submit(task, ranks, **more)
        assert response.status_code == 201, response.content
        return task


class Cast:
    ROLES = {"admin": Role.ADMIN, "researcher": Role.RESEARCHER}

    def __init__(self, project):
        self.project = project

    def __getattr__(self, name):
        """`admin`, `researcher`, `outsider` (the admin of another project); any other name is a labeler."""
        if name == "outsider":
            person = Person(name, Role.ADMIN, projects.create("Beta"))
            person.project = self.project
        else:
            person = Person(name, self.ROLES.get(name, Role.LABELER), self.project)
        setattr(self, name, person)
        return person


def tasks(count, k=4, **more):
    """Native rows whose responses end in A, B, C and so on."""
    return [
        {"prompt": f"Question {i}", "responses": [f"Answer {letter}" for letter in "ABCDEFGHI"[:k]], **more}
        for i in range(count)
    ]


def load(project, rows):
    """Store rows that are all good, without a job."""
    read = list(reading.records([Row(i, row) for i, row in enumerate(rows)], {}, {}))
    assert not [row.problem for row, _ in read if row.problem]
    store = Store(project)
    store.add([record for _, record in read])
    screening.screen(project)
    return store.counts


def finish(job):
    """Run a job, and those it waits for, in this process. Needs transactional_db."""
    for earlier in job.after.all():
        finish(earlier)
    supervisor.run_job(job.pk)
    job.refresh_from_db()
    return job


def import_file(project, content, name="data.jsonl", **options):
    if not isinstance(content, bytes):
        content = "".join(json.dumps(row) + "\n" for row in content).encode()
    return finish(
        importing.start(project, Options(**options), upload=uploads.stage(project.slug, [(name, io.BytesIO(content))]))
    )


def exported(project, name="native", **arguments):
    return [json.loads(line) for line in b"".join(Export(project, name, **arguments)).split(b"\n") if line]


def at_once(calls):
    """Each call in a thread with a connection of its own, all released together."""
    barrier = Barrier(len(calls))

    def run(call):
        barrier.wait()
        try:
            return call()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))
