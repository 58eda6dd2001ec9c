"""Small things that many pages do."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme

from rankloop.errors import Refused
from rankloop.ml.options import Options


def posted(request: HttpRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None


def done(request: HttpRequest, message: str, to: str, *args: object) -> HttpResponse:
    messages.success(request, message)
    return redirect(to, *args)


def back(request: HttpRequest, default: str, *args: object) -> HttpResponse:
    """To the page that the form was on."""
    origin = request.headers.get("Referer", "")
    return redirect(origin) if url_has_allowed_host_and_scheme(origin, request.get_host()) else redirect(default, *args)


@contextmanager
def refusals_on(form: forms.BaseForm) -> Iterator[None]:
    """Show a service's refusal above the form, which keeps what was typed."""
    try:
        yield
    except Refused as error:
        form.add_error(None, str(error))


@contextmanager
def refusals_shown(request: HttpRequest) -> Iterator[None]:
    """For a button, which has no form to keep: show the refusal on the next page."""
    try:
        yield
    except Refused as error:
        messages.error(request, str(error))


class OptionsForm(forms.Form):
    """One field per setting. A field left empty keeps the default, which it shows as its placeholder."""

    def __init__(self, options: type[Options], data: Any, start: dict[str, Any] | None = None) -> None:
        """Those of the values in `start` that are not the default are filled in."""
        defaults = options().as_dict()
        changed = {name: value for name, value in (start or {}).items() if value != defaults.get(name, value)}
        typed = {name: str(value).lower() if isinstance(value, bool) else value for name, value in changed.items()}
        super().__init__(data, prefix="set", initial=typed)
        for field in options.described():
            default = field.default
            choices = ("true", "false") if field.type is bool else field.metadata["choices"]
            mode = "text" if field.type is str else "decimal"
            widget: forms.Widget = forms.TextInput({"placeholder": str(default), "inputmode": mode})
            if choices:
                widget = forms.Select(choices=[("", f"{str(default).lower()} (default)"), *((c, c) for c in choices)])
            self.fields[field.name] = forms.CharField(
                label=field.name, help_text=field.metadata["doc"], required=False, widget=widget
            )

    def given(self) -> dict[str, object]:
        return {name: value for name, value in self.cleaned_data.items() if value}
