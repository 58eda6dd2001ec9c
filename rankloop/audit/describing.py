"""An event's object and details. Only what is listed here is recorded, so no secret and no prompt can be."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django.apps import apps
from django.db import Error
from django.db.models import Model

from rankloop.redaction import redact
from rankloop.sql import MAX_ID
from rankloop.text.clean import clean_text

LONGEST = 200
# What an event may be about: the noun, the model, and the field that names one.
THINGS = {
    "member": ("labeling.Membership", "user__username"),
    "labeler": ("labeling.Labeler", "name"),
    "snapshot": ("labeling.Snapshot", "name"),
    "invitation": ("labeling.Invitation", "pk"),
    "webhook": ("labeling.Webhook", "pk"),  # its address may hold a secret
    "study": ("labeling.Study", "pk"),
    "corpus": ("retrieval.Corpus", "name"),
    "run": ("training.Run", "checkpoint__name"),
    "round": ("training.Round", "number"),
    "token": ("accounts.Token", "name"),
    "job": ("jobs.Job", "pk"),
}
NOUNS = {label: noun for noun, (label, _) in THINGS.items()}
SINGULAR = {"people": "member", "corpora": "corpus", "studies": "study"}
DETAILS = {"name", "role", "places", "action", "method", "kind", "preset", "model", "models", "reward_model", "a", "b"}
DETAILS |= {"corpus", "encoder", "snapshot", "dataset", "format", "type", "split", "votes", "labeler", "since", "until"}
DETAILS |= {"all", "judges", "names", "output", "file", "k"}
ROLES = {"1": "labeler", "2": "researcher", "3": "admin"}


def short(value: object) -> str:
    return redact(clean_text(str(value)))[:LONGEST]


def thing(noun: str, pk: int) -> str:
    if noun not in THINGS or not 0 <= pk <= MAX_ID:
        return f"{noun} {pk}"
    (label, field), found = THINGS[noun], None
    with suppress(Error):
        found = apps.get_model(label)._default_manager.filter(pk=pk).values_list(field, flat=True).first()
    return f"{noun} {short(found or pk)}"


def in_path(path: str, arguments: Mapping[str, Any]) -> list[str]:
    """For .../members/7/, that member. It is looked up before the view, which may delete it."""
    if not (ids := [value for value in arguments.values() if isinstance(value, int)]):
        return []
    parts = path.split("/")
    plural = parts[max(place for place, part in enumerate(parts) if part.isdigit()) - 1]
    return [thing(SINGULAR.get(plural, plural.removesuffix("s")), ids[-1])]


def made(rows: list[Model]) -> list[str]:
    """A run comes with its job and perhaps a snapshot, so jobs are named only if nothing else is."""
    nouns = [(NOUNS[row._meta.label], row.pk) for row in rows if row._meta.label in NOUNS]
    return [thing(*each) for each in [each for each in nouns if each[0] != "job"] or nouns]


def project_of(rows: list[Model]) -> str:
    """For a request that names none: the project that it made or joined."""
    return next((slug for row in rows if (slug := getattr(getattr(row, "project", row), "slug", ""))), "")


def details(given: Mapping[str, Any], settings: Mapping[str, object]) -> dict[str, str]:
    """The new values of the settings that were changed, or else what was asked for."""
    asked = {name: given[name] for name in given.keys() & DETAILS if given[name] is not False}
    found = {}
    for name, value in sorted((settings or asked).items()):
        values = value if isinstance(value, list) else [value]
        if kept := [each for each in values if each not in (None, "") and not isinstance(each, dict | list)]:
            found[name] = short(" ".join(map(str, kept)))
    if "role" in found:
        found["role"] = ROLES.get(found["role"], found["role"])
    return found
