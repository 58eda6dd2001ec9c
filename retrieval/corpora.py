"""Finding, making and deleting corpora, and keeping the versions that jobs still need."""

from collections.abc import Collection

from django.db import transaction
from django.db.models import QuerySet

from rankloop import storage, uploads
from rankloop.catalog.services import create_named
from rankloop.errors import Refused
from rankloop.jobs.attempt import Attempt
from rankloop.jobs.models import ACTIVE, Job, State
from retrieval.models import Corpus, Version

# The scopes whose corpora someone may use. None is the operator at a shell.
Scopes = Collection[str] | None


def visible(scopes: Scopes) -> QuerySet[Corpus]:
    everything = Corpus.objects.order_by("name")
    return everything if scopes is None else everything.filter(scope__in=scopes)


def find(name: str, scopes: Scopes) -> Corpus:
    if not (corpus := visible(scopes).filter(name__iexact=name.strip()).first()):
        raise Refused(f"There is no corpus {name[:100]!r}.")
    return corpus


def create(name: str, scope: str) -> Corpus:
    return create_named(Corpus, name, scope=scope)


def current(corpus: Corpus) -> Version:
    if not (version := corpus.current):
        raise Refused(f"The corpus {corpus.name} has no index yet.")
    return version


def jobs_of(corpus: Corpus) -> QuerySet[Job]:
    """Those that build it or read it."""
    return Job.objects.filter(params__corpus=corpus.key.hex, leader=None).order_by("id")


def builds(corpus: Corpus) -> QuerySet[Job]:
    return jobs_of(corpus).filter(kind="index")


def awaited(corpus: Corpus) -> list[Job]:
    """What a job that reads the corpus must wait for, so as to see the documents that were given before it."""
    if not (active := list(builds(corpus).filter(state__in=ACTIVE))):
        current(corpus)
    return active


def locked(key: object) -> Corpus:
    if not (corpus := Corpus.objects.select_for_update(no_key=True).filter(key=str(key)).first()):
        raise Refused("The corpus has been deleted.")
    return corpus


def pinned(attempt: Attempt) -> Version | None:
    """The version that a job reads, if it has a corpus: the newest when it first started, kept until it succeeds."""
    params = attempt.job.params
    if not params.get("corpus"):
        return None
    with attempt.transaction():
        corpus = locked(params["corpus"])
        params.setdefault("version", current(corpus).number)
        attempt.row.update(params=params)
    return corpus.versions.get(number=params["version"])


def prune(corpus: Corpus) -> None:
    """A search that has an old version open goes on with it: its files are mapped."""
    with transaction.atomic():
        newest = current(locked(corpus.key)).number
        needed = {job.params.get("version") for job in jobs_of(corpus).exclude(state=State.SUCCEEDED)}
    for folder in storage.children(corpus.folder):
        if folder.name.isdigit() and int(folder.name) < newest and int(folder.name) not in needed:
            storage.remove(folder)


@transaction.atomic
def delete(corpus: Corpus) -> None:
    """Prompts keep their evidence."""
    if jobs_of(locked(corpus.key)).filter(state__in=ACTIVE).exists():
        raise Refused("The corpus is in use by a job that has not finished; cancel that first.")
    attempts = [folder for job in builds(corpus) for folder in job.attempt_folders()]
    folders = [corpus.folder, uploads.root(corpus.upload_scope), *attempts]
    corpus.delete()
    for folder in folders:
        storage.remove(folder)
