"""What can be asked of an export: one form that reads the page's fields, the API's query and the command's flags."""

from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied

from labeling import snapshots
from labeling.exporting.export import Export
from labeling.formats.selection import Selection
from labeling.formats.writing import FORMATS
from labeling.models import Project
from rankloop.errors import Refused
from rankloop.text.writers import FILE_TYPES


def _choice(label: str, choices: dict[str, str], **more: Any) -> forms.ChoiceField:
    return forms.ChoiceField(label=label, choices=choices, required=False, **more)


def _day(label: str, help_text: str = "") -> forms.DateField:
    widget = forms.DateInput({"type": "date"})
    problems = {"invalid": "Write the date as YYYY-MM-DD."}
    return forms.DateField(
        label=label,
        required=False,
        input_formats=["%Y-%m-%d"],
        widget=widget,
        help_text=help_text,
        error_messages=problems,
    )


class ExportForm(forms.Form):
    format = _choice(
        "Format",
        {name: f"{name}: {each.summary}" for name, each in FORMATS.items()},
        initial="native",
        widget=forms.RadioSelect,
    )
    type = _choice(
        "File type", {"": "Automatic", **{name: name for name in FILE_TYPES}}, help_text="CSV and XLSX: pairs and hh."
    )
    split = forms.CharField(
        required=False, widget=forms.Select(choices=[("", "All"), *((s, s) for s in ("train", "validation", "test"))])
    )
    snapshot = forms.CharField(required=False, help_text="A snapshot's name, in place of today's data.")
    votes = _choice("Votes", {"raw": "Raw votes", "consensus": "Consensus"})
    pairs = _choice("Pairs", {"all": "All pairs", "best-worst": "Best against worst"})
    min_agreement = forms.FloatField(
        label="Least agreement",
        required=False,
        min_value=0,
        max_value=1,
        help_text="Share of a pair's votes that are alike, 0 to 1.",
    )
    labeler = forms.CharField(label="Labelers", required=False, help_text="Names or pseudonyms, with commas between.")
    model = forms.CharField(label="Models", required=False, help_text="Pairs with a response by one of these.")
    since = _day("Labelled from", "A day in UTC. Labels without a date are then left out.")
    until = _day("Labelled until", "That day included.")
    folder = forms.BooleanField(label="A file per split, as datasets.load_dataset opens them", required=False)
    all = forms.BooleanField(label="Also labels that are not fit to train on, each with its status", required=False)
    judges = forms.BooleanField(label="Also the rankings of model judges", required=False)
    names = forms.BooleanField(label="Labelers' real names (admins only)", required=False)

    def export(self, project: Project, is_admin: bool) -> Export:
        if not self.is_valid():
            name, problems = next(iter(self.errors.items()))
            choices = [value for value, _ in getattr(self.fields[name], "choices", []) if value]
            raise Refused(f"{name} must be one of {', '.join(choices)}." if choices else f"{name}: {problems[0]}")
        given = self.cleaned_data
        if given["names"] and not is_admin:
            raise PermissionDenied("Only an admin may export labelers' names.")
        labelers, models = (frozenset(filter(None, map(str.strip, given[n].split(",")))) for n in ("labeler", "model"))
        selection = Selection(
            labelers,
            models,
            given["since"],
            given["until"],
            given["min_agreement"] or 0,
            consensus=given["votes"] == "consensus",
            best_worst=given["pairs"] == "best-worst",
        )
        snapshot = snapshots.find(project, given["snapshot"]) if given["snapshot"] else None
        chosen = given["format"] or "native", given["type"], given["split"], given["all"], given["names"]
        return Export(project, *chosen, selection, snapshot, given["folder"], given["judges"])
