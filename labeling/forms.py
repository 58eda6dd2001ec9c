from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib.auth import password_validation
from django.utils.text import slugify

from labeling import browsing
from labeling.formats.reading import MAPPABLE
from labeling.importing.files import Options
from labeling.models import Project, Split
from labeling.questions import Question, default_questions
from rankloop.accounts.models import Role
from rankloop.errors import Refused
from rankloop.jobs.models import State

ANY_SPLIT = [("", "All splits"), *Split.choices]
QUESTION_PRESETS: dict[str, Callable[[], list[Question]]] = {"default": default_questions, "plain": list}
SECTIONS = {
    "Labeling": "name k labelers_per_task overlap_share lease_minutes collect_demonstrations collect_prompts",
    "Gold tasks": "qualify gold_minimum gold_share gold_threshold",
    "Split and import": "validation_share test_share user_cap duplicate_prefix",
}


class NewProjectForm(forms.ModelForm):
    slug = forms.SlugField(
        label="Short name",
        required=False,
        max_length=50,
        help_text="For addresses and commands; by default from the name.",
    )
    preset = forms.ChoiceField(
        label="Labelers give",
        choices=[("default", "A ranking, a 1 to 7 rating, and helpful, honest, harmless"), ("plain", "A ranking only")],
    )

    class Meta:
        model = Project
        fields = ["name", "k", "labelers_per_task"]


class SettingsForm(forms.ModelForm):
    class Meta:
        model = Project
        fields = " ".join(SECTIONS.values()).split()

    def sections(self) -> dict[str, list[forms.BoundField]]:
        return {title: [self[name] for name in names.split()] for title, names in SECTIONS.items()}


class QuestionForm(forms.Form):
    key = forms.CharField(required=False, widget=forms.HiddenInput)
    label = forms.CharField(label="Question", required=False, max_length=60)
    scale = forms.TypedChoiceField(
        label="Answer", coerce=int, initial=0, choices=[(0, "Yes or no"), *((n, f"1 to {n}") for n in range(2, 10))]
    )
    required = forms.BooleanField(required=False)


class BaseQuestionFormSet(forms.BaseFormSet):
    def questions(self) -> list[Question]:
        """A question keeps its key when it is reworded, so that its answers stay together in exports."""
        rows = [row for row in self.cleaned_data if row.get("label")]
        found = []
        for number, row in enumerate(rows, 1):
            key = row["key"] or slugify(row["label"], allow_unicode=True).replace("-", "_") or f"question_{number}"
            while not row["key"] and any(key == other["key"] for other in rows):
                key += "_"
            row["key"] = key
            found.append(Question(key=key, label=row["label"], scale=row["scale"], required=row["required"]))
        return found


QuestionFormSet = forms.formset_factory(
    QuestionForm, formset=BaseQuestionFormSet, extra=2, max_num=20, validate_max=True
)


class GuidelinesForm(forms.Form):
    text = forms.CharField(
        label="Guidelines",
        required=False,
        max_length=100_000,
        widget=forms.Textarea({"rows": 16}),
        help_text="Markdown. Saving makes a new version, which opens beside each labeler's next task.",
    )


class InviteForm(forms.Form):
    role = forms.TypedChoiceField(coerce=int, choices=Role.choices)
    places = forms.IntegerField(label="People", initial=1, min_value=1, max_value=1000)


class JoinForm(forms.Form):
    username = forms.CharField(label="User name", max_length=150, widget=forms.TextInput({"autocomplete": "username"}))
    password = forms.CharField(
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        validators=[password_validation.validate_password],
        help_text="At least 10 characters.",
    )


class UploadForm(forms.Form):
    file = forms.FileField(
        required=False, help_text="JSON Lines, JSON, CSV, TSV, XLSX, Parquet or plain text, gzipped or not."
    )
    dataset = forms.CharField(
        label="Or a Hugging Face data set", required=False, max_length=300, help_text="owner/name, or owner/name/part"
    )


class ImportForm(forms.Form):
    """How an upload is read. `map_FIELD` names the column that holds a field."""

    encoding = forms.CharField(
        required=False, max_length=30, widget=forms.TextInput({"list": "encodings", "placeholder": "Unicode"})
    )
    split = forms.ChoiceField(required=False, choices=[("", "By user ID"), *Split.choices])
    strict = forms.BooleanField(label="Store nothing if any row is bad", required=False)

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        for name in MAPPABLE:
            label = "User ID" if name == "user_id" else name.replace("_", " ").capitalize()
            self.fields[f"map_{name}"] = forms.CharField(label=label, required=False, strip=False, widget=forms.Select)

    def offer(self, columns: list[str]) -> None:
        for name in MAPPABLE:
            # Beside its prompt, a table of three columns has no third response.
            if name[-1].isdigit() and int(name[-1]) >= len(columns):
                self.fields[f"map_{name}"].widget = forms.HiddenInput()
            else:
                self.fields[f"map_{name}"].widget.choices = [("", "Automatic"), *((each, each) for each in columns)]

    def options(self) -> Options:
        if not self.is_valid():
            raise Refused("Correct the fields that are marked.")
        given = self.cleaned_data
        mapping = {name: given[f"map_{name}"] for name in MAPPABLE if given[f"map_{name}"]}
        return Options(given["split"], given["strict"], mapping, given["encoding"])


class SnapshotForm(forms.Form):
    name = forms.CharField(required=False, max_length=96, widget=forms.TextInput({"placeholder": "Optional"}))
    judges = forms.BooleanField(label="With the rankings of model judges", required=False)


class WebhookForm(forms.Form):
    url = forms.CharField(label="Address", max_length=2000, widget=forms.URLInput({"placeholder": "https://"}))


class EraseForm(forms.Form):
    user_id = forms.CharField(label="User ID", max_length=200)


def _states(names: Any) -> list[tuple[str, str]]:
    return [("", "Any state"), *((name, name.replace("_", " ").capitalize()) for name in names)]


class PageForm(forms.Form):
    before = forms.IntegerField(required=False, min_value=1, max_value=2**62, widget=forms.HiddenInput)

    def given(self) -> dict[str, Any]:
        """The filters that are valid; the page shows what is wrong with the others."""
        self.is_valid()
        return self.cleaned_data


class PromptFilter(PageForm):
    q = forms.CharField(label="Search", required=False, max_length=500, widget=forms.SearchInput)
    split = forms.ChoiceField(required=False, choices=ANY_SPLIT)
    state = forms.ChoiceField(required=False, choices=_states(browsing.PROMPT_STATES))
    source = forms.CharField(required=False)
    user_id = forms.CharField(label="User ID", required=False)


class RankingFilter(PageForm):
    q = forms.CharField(label="Search", required=False, max_length=500, widget=forms.SearchInput)
    split = forms.ChoiceField(required=False, choices=ANY_SPLIT)
    state = forms.ChoiceField(required=False, choices=_states(browsing.RANKING_STATES))
    labeler = forms.CharField(required=False)


class TaskFilter(forms.Form):
    state = forms.ChoiceField(required=False, choices=_states(browsing.TASK_STATES))


class JobFilter(forms.Form):
    state = forms.ChoiceField(required=False, choices=_states(State.values))
    kind = forms.CharField(required=False)
