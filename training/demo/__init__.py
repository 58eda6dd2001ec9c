"""The sample project. A language model wrote every prompt, response, ranking and text in this folder."""

from pathlib import Path

from django.db import transaction

from labeling import generation, people, projects
from labeling.importing import job as importing
from labeling.importing import uploads
from labeling.importing.files import Options
from labeling.models import Project
from rankloop.accounts import services as accounts
from rankloop.accounts.models import Role, User
from rankloop.errors import Refused
from rankloop.jobs import foreground
from rankloop.jobs.models import ACTIVE, Job, State
from training import texts

SLUG = NAME = "demo"
TITLE = "Sample project (model-written)"
HERE = Path(__file__).parent


@transaction.atomic
def _create() -> Project:
    if accounts.find_user(NAME):
        raise Refused(f"A user named {NAME} exists already; set RANKLOOP_HOME to another folder for the demo.")
    people.add_user(NAME, Role.ADMIN, None)
    project = projects.create(TITLE, SLUG)
    projects.set_guidelines(project, (HERE / "guidelines.md").read_text())
    with (HERE / "pretraining.txt").open("rb") as file:
        texts.store(project, "Sample text (model-written)", file)
    with (HERE / "sample.jsonl").open("rb") as file:
        importing.start(project, Options(), upload=uploads.stage(project, [("sample.jsonl", file)]))
    return project


def prepare(model: str) -> User:
    """Make what is missing of the sample project, queue its candidates, and return its admin."""
    project = Project.objects.filter(slug=SLUG).first() or _create()
    user = accounts.find_user(NAME)
    if not user:
        raise Refused(f"A project named {SLUG} exists already; set RANKLOOP_HOME to another folder for the demo.")
    jobs = Job.objects.filter(scope=SLUG)
    for job in jobs.filter(kind="import", state__in=ACTIVE):
        foreground.run(job)
    if not jobs.filter(kind="generate").exclude(state=State.FAILED).exists():
        generation.start(project, [model], None, {"only_new": True, "max_new_tokens": 128}, scopes=None)
    return user
