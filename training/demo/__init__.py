"""The sample project. A language model wrote every prompt, response, ranking and text in this folder."""

from pathlib import Path

from django.db import transaction

from labeling import generation, people, projects
from labeling.importing import job as importing
from labeling.importing.files import Options
from labeling.models import Project
from rankloop import uploads
from rankloop.accounts import services as accounts
from rankloop.accounts.models import Role, User
from rankloop.errors import Refused
from rankloop.jobs import foreground
from rankloop.jobs.models import ACTIVE, Job, State
from retrieval import building, corpora, local_files
from training import texts

SLUG = NAME = "demo"
CORPUS = "demo-handbook"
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
    for name in ("questions.jsonl", "sample.jsonl"):
        with (HERE / name).open("rb") as file:
            importing.start(project, Options(), upload=uploads.stage(SLUG, [(name, file)]))
    corpus = corpora.create(CORPUS, SLUG)
    files = local_files.opened(local_files.listed(sorted((HERE / "corpus").iterdir())), corpus)
    building.start(corpus, files, building.check(building.Change(), None))
    return project


def prepare(model: str) -> User:
    """Make what is missing of the sample project, queue its candidates, and return its admin."""
    project = Project.objects.filter(slug=SLUG).first() or _create()
    user = accounts.find_user(NAME)
    if not user:
        raise Refused(f"A project named {SLUG} exists already; set RANKLOOP_HOME to another folder for the demo.")
    jobs = Job.objects.filter(scope=SLUG).order_by("id")
    for job in jobs.filter(kind__in=["import", "index"], state__in=ACTIVE):
        foreground.run(job)
    started = {bool(job.params.get("corpus")) for job in jobs.filter(kind="generate").exclude(state=State.FAILED)}
    settings = {"only_new": True, "max_new_tokens": 128}
    if not started and (corpus := corpora.visible([SLUG]).filter(name=CORPUS).first()):
        # The first prompts ask about the handbook. The model answers them with its passages, and without.
        first = {"limit": len((HERE / "questions.jsonl").read_text().splitlines()), "passages": 3}
        generation.start(project, [f"cite:{model}", f"plain:{model}"], None, settings | first, None, corpus)
    if False not in started:
        generation.start(project, [model], None, settings, None)
    return user
