"""Prompts that labelers write."""

from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction

from labeling import screening
from labeling.exporting.pseudonyms import AUTHORED
from labeling.formats.records import Record
from labeling.importing.store import Store
from labeling.models import Project, Prompt
from labeling.work import checking, leases
from rankloop.errors import Refused


@transaction.atomic
def write_prompt(project: Project, name: str, data: dict[str, Any]) -> Prompt:
    """Its user ID is its author's, so the split, the cap and the duplicate rule treat it like any other."""
    if not project.collect_prompts:
        raise Refused("This project takes no prompts from labelers.")
    labeler = leases.lock_labeler(project, name)
    if labeler.paused or labeler.excluded:
        raise PermissionDenied(leases.PAUSED)
    text = checking.text(data, "prompt", checking.MAX_TEXT, required=True)
    record = Record([{"role": "user", "content": text}], user_id=name, source=AUTHORED)
    Store(project).add([record])
    prompt = project.prompts.get(uid=record.uid)
    screening.screen(project, after=prompt.pk - 1)
    prompt.refresh_from_db()
    return prompt
