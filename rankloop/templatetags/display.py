"""Filters and tags that every template has."""

import json
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django import template
from django.urls import reverse
from django.utils import timezone
from django.utils.html import conditional_escape
from django.utils.safestring import SafeString, mark_safe

from rankloop.evidence import origin
from rankloop.jobs.models import ACTIVE, Job
from rankloop.templatetags.waiting import lacks_worker

register = template.Library()
register.filter(origin)
EXCERPT = 140
MISSING = "\N{EN DASH}"


@register.filter
def markdown(text: str, sources: Sequence[int] | None = None) -> SafeString:
    from rankloop.text.markdown import render  # slow to import, and commands need none of it

    return mark_safe(render(text, sources))


@register.filter
def sentence(text: Any) -> SafeString:
    """Messages are written for the terminal too, with `names` in backticks."""
    return mark_safe(re.sub(r"`([^`]+)`", r"<code>\1</code>", conditional_escape(text)))


@register.filter
def number(value: Any) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.4g}" if isinstance(value, float) else MISSING


@register.filter
def percent(value: Any) -> str:
    return f"{value:.0%}" if isinstance(value, int | float) else MISSING


@register.filter
def duration(seconds: Any) -> str:
    if not isinstance(seconds, int | float):
        return MISSING
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


@register.filter
def ago(when: datetime) -> str:
    return f"{duration((timezone.now() - when).total_seconds())} ago"


@register.filter
def words(name: str) -> str:
    return "KL" if name == "kl" else name.replace("_", " ")


@register.filter
def letter(place: int) -> str:
    return chr(ord("A") + place) if place < 26 else str(place + 1)


@register.filter
def order(ranks: Sequence[int | None]) -> str:
    """[3, 1, 2, 2] reads B > C = D > A."""
    levels = (
        [letter(place) for place, rank in enumerate(ranks) if rank == level]
        for level in sorted(set(filter(None, ranks)))
    )
    return " > ".join(" = ".join(letters) for letters in levels)


@register.filter
def as_json(value: Any) -> str:
    """For a data attribute; the template escapes it."""
    return json.dumps(value)


@register.inclusion_tag("parts/estimate.html")
def estimate(found: Any, lowest: int = 0) -> dict[str, Any]:
    """A figure with its interval, also drawn on a scale from `lowest` to 1. A share has 0 as its lowest."""
    if not found:
        return {}
    shown = {key: f"{found[key]:.2f}" if lowest else percent(found[key]) for key in ("value", "low", "high")}
    return shown | {f"{key}_x": f"{max(0, (found[key] - lowest) / (1 - lowest)) * 100:.1f}" for key in shown}


@register.filter
def excerpt(text: str) -> str:
    short = " ".join(text[: 4 * EXCERPT].split())
    return short if len(short) <= EXCERPT else short[:EXCERPT] + "\N{HORIZONTAL ELLIPSIS}"


@register.filter
def pairs(mapping: dict[str, Any]) -> list[tuple[str, Any]]:
    """For keys that users chose: `mapping.items` in a template would find a key named items first."""
    return list(mapping.items())


@register.filter
def counts(result: dict[str, Any]) -> list[tuple[str, int]]:
    return [(name, value) for name, value in result.items() if type(value) is int and value]


@register.filter
def answer(value: Any) -> Any:
    return ("no", "yes")[value] if isinstance(value, bool) else value


@register.inclusion_tag("parts/no_worker.html")
def no_worker(jobs: Any = None, kind: str = "") -> dict[str, Any]:
    """A warning if a job waits in vain, or one of a list, or one of a kind."""
    jobs = Job.objects.filter(kind=kind, state__in=ACTIVE).order_by("id")[:1] if kind else jobs
    return {"lacking": lacks_worker([jobs] if isinstance(jobs, Job) else jobs or [])}


@register.inclusion_tag("parts/tab.html", takes_context=True)
def tab(context: Any, label: str, *pages: str) -> dict[str, Any]:
    """A link to the first of the pages, marked as current on any of them."""
    match, project = context["request"].resolver_match, context["project"]
    current = match and match.url_name in pages  # an address that leads nowhere has no match
    return {"label": label, "href": reverse(pages[0], args=[project.slug] if project else []), "current": current}


@register.inclusion_tag("parts/button.html", takes_context=True)
def button(context: Any, label: str, page: str, pk: int, action: str = "") -> dict[str, Any]:
    """A form of one button that acts on something in the project."""
    return {"label": label, "url": reverse(page, args=[context["project"].slug, pk]), "action": action}
