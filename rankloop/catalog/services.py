"""From what a person calls a model to where it is."""

import re
import shutil
import uuid
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet

from rankloop import files, storage
from rankloop.catalog.models import Checkpoint, Kind
from rankloop.errors import Refused
from rankloop.jobs.models import STOPPED, Job
from rankloop.ml import shape
from rankloop.sql import M
from rankloop.text.clean import parse_json

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GUARD = "-guard"  # ends the name of a reward model that was trained to watch a run
ADDED = "checkpoints/added-"  # begins the copies of added folders
NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,95}"

# The slugs of the projects whose checkpoints someone may use. None is the operator at a shell, who may also name a
# folder; no page or API call can.
Scopes = Collection[str] | None


@dataclass(frozen=True)
class Model:
    name: str
    location: str  # a Hub id or a folder; storage.local makes it one that this host can load
    job: Job | None = None  # the run that has still to make it
    kind: str = ""  # where it is known without asking the Hub
    server: dict[str, Any] | None = None  # for a remote model, whose location is its address


def visible(scopes: Scopes) -> QuerySet[Checkpoint]:
    everything = Checkpoint.objects.order_by("-id")
    return everything if scopes is None else everything.filter(scope__in=["", *scopes])


def usable(scopes: Scopes) -> QuerySet[Checkpoint]:
    """Those that are there, or on their way."""
    return visible(scopes).filter(Q(ready=True) | ~Q(job__state__in=STOPPED))


def rewards_among(checkpoints: Iterable[Checkpoint]) -> list[str]:
    """Their names, with the guards last: a form offers the first."""
    names = [each.name for each in checkpoints if each.kind == Kind.REWARD]
    return sorted(names, key=lambda name: name.endswith(GUARD))


def descendants(snapshots: Collection[str]) -> list[str]:
    """The names of the checkpoints that learned from these snapshots, or from such a checkpoint."""
    found: list[str] = []
    for name, snapshot, parents in Checkpoint.objects.order_by("id").values_list("name", "snapshot", "parents"):
        if snapshot in snapshots or not set(parents).isdisjoint(found):
            found.append(name)
    return found


def kind_of(config: dict[str, Any]) -> Kind:
    tests = {Kind.REWARD: shape.is_reward, Kind.SEQ2SEQ: shape.is_seq2seq, Kind.ENCODER: shape.is_encoder}
    return next((each for each, test in tests.items() if test(config)), Kind.POLICY)


def _folder_config(folder: Path) -> dict[str, Any]:
    try:
        with storage.read(folder / "config.json") as file:
            return parse_json(file.read())
    except (FileNotFoundError, NotADirectoryError):
        raise Refused(f"{folder} is not a model's folder: it has no config.json.") from None


def config(model: Model) -> dict[str, Any]:
    """Its config.json or, until it is made, that of the model it starts from. Empty if the Hub cannot be reached."""
    if model.server:
        return {}
    if model.job:
        return config(resolve(Checkpoint.objects.get(job=model.job).parents[0], None))
    if model.location.startswith(("/", "./")):
        return _folder_config(settings.HOME / model.location)
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache  # slow to import

    try:
        cached = try_to_load_from_cache(model.location, "config.json")
        path = cached if isinstance(cached, str) else hf_hub_download(model.location, "config.json")
    except (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError, errors.HFValidationError):
        raise Refused(f"{model.name} is not in the catalog, and the Hub has no such model open to you.") from None
    except OSError:  # a worker may have it in its cache
        return {}
    return parse_json(Path(path).read_bytes())


def kind(model: Model) -> Kind | None:
    """None if the Hub cannot be reached."""
    if model.kind:
        return Kind(model.kind)
    return kind_of(found) if (found := config(model)) else None


def check_kind(name: str, found: str | None, wanted: Kind | None) -> None:
    if wanted and found and found != wanted:
        raise Refused(f"{name} is {Kind(found).described}, and {wanted.described} is needed here.")


def resolve(name: str, scopes: Scopes, kind: Kind | None = None) -> Model:
    """A catalog name, else a folder, else a Hub id."""
    name = name.strip()
    if checkpoint := visible(scopes).filter(name__iexact=name).select_related("job").first():
        waits_for = None if checkpoint.ready else checkpoint.job
        if waits_for and waits_for.resumable:
            raise Refused(f"The run that makes {name} did not finish; resume it first.")
        location = checkpoint.server["url"] if checkpoint.server else storage.location_of(checkpoint.path)
        model = Model(checkpoint.name, location, waits_for, checkpoint.kind, checkpoint.server)
    elif scopes is None and name and (folder := Path(name).expanduser().resolve()).is_dir():
        if settings.STORAGE_URL:
            raise Refused(f"Other hosts cannot see {folder}; store it for them with `rankloop model add NAME FOLDER`.")
        model = Model(str(folder), storage.location_of(folder), kind=kind_of(_folder_config(folder)))
    elif re.fullmatch(f"({NAME}/)?{NAME}", name) and ".." not in name:
        model = Model(name, name)
    else:
        or_folder = ", a folder" if scopes is None else ""
        raise Refused(f"{name!r} is not a name in the catalog{or_folder} or a Hugging Face model id.")
    check_kind(name, model.kind, kind)
    return model


def create_named(table: type[M], name: str, **fields: Any) -> M:
    if not re.fullmatch(NAME, name):
        raise Refused("A name has up to 96 letters, digits, dots, dashes and underscores, and starts with no sign.")
    try:
        with transaction.atomic():
            return table._default_manager.create(name=name, **fields)
    except IntegrityError:
        raise Refused(f"The name {name} is taken; choose another.") from None


create = partial(create_named, Checkpoint)


def add_folder(name: str, folder: Path) -> Checkpoint:
    """Offer a model that is already on the server in every project's forms. With a bucket, it is copied there."""
    folder = folder.expanduser().resolve()
    kind = kind_of(_folder_config(folder))
    if not settings.STORAGE_URL:
        return create(name, kind=kind, folder=storage.location_of(folder), ready=True)
    with files.scratch(settings.HOME) as copy:
        ready = storage.prepare(shutil.copytree(folder, copy, ignore=shutil.ignore_patterns(".*")))
        with transaction.atomic():
            checkpoint = create(name, kind=kind, folder=f"{ADDED}{uuid.uuid4().hex}", ready=True)
            ready.publish(checkpoint.path)
    return checkpoint


def add_server(
    name: str, url: str, model: str, key_variable: str, concurrency: int, timeout: float, extra: str = "{}"
) -> Checkpoint:
    """Offer a model on an OpenAI-compatible server. Only an operator can: prompts and a key will be sent there."""
    if not re.fullmatch(r"https?://[^\s@?#/]+(/[^\s?#]*)?", url):
        raise Refused("A server's address looks like https://example.org/v1, with no user name, key or query in it.")
    if not re.fullmatch("([A-Z_][A-Z0-9_]{0,63})?", key_variable):
        raise Refused("--key-variable takes the name of an environment variable, such as OPENAI_API_KEY, not the key.")
    if not 1 <= concurrency <= 256 or not 0 < timeout <= 3600:
        raise Refused("The concurrency must be from 1 to 256, and the time-out up to 3,600 seconds.")
    if not isinstance(fields := parse_json(extra), dict):
        raise Refused("--extra takes a JSON object.")
    url = url.rstrip("/").removesuffix("/chat/completions")
    server = {"url": url if urlsplit(url).path else f"{url}/v1", "model": model or name, "key_variable": key_variable}
    more = {"concurrency": concurrency, "timeout": timeout, "extra": fields}
    return create(name, kind=Kind.REMOTE, server=server | more, ready=True)


def remove(name: str) -> None:
    """Take a folder or a server off the list. The folder that was given stays."""
    if not (checkpoint := Checkpoint.objects.filter(name__iexact=name, job=None).first()):
        raise Refused(f"The catalog has no added model {name[:100]!r}; one that a run made cannot be removed.")
    checkpoint.delete()
    if checkpoint.folder.startswith(ADDED):
        storage.remove(checkpoint.path)
