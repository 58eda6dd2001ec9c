"""Filters that every template has."""

from typing import Any

from django import template
from django.utils.safestring import SafeString, mark_safe

register = template.Library()
MISSING = "\N{EN DASH}"


@register.filter
def markdown(text: str) -> SafeString:
    from rankloop.text.markdown import render  # slow to import, and commands need none of it

    return mark_safe(render(text))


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
def words(name: str) -> str:
    return name.replace("_", " ")
