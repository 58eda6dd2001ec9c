"""Forms that name models and a corpus."""

from typing import Any

from django import forms

from labeling.access import ProjectRequest, corpus_scopes, model_scopes
from labeling.formats.records import MAX_K
from labeling.models import Project
from rankloop.catalog import services as catalog
from rankloop.catalog.models import Checkpoint
from rankloop.pages import posted
from rankloop.text.clean import clean_text
from retrieval import corpora
from retrieval.answering import WRITERS


def model_field(label: str, help_text: str = "", required: bool = True, offers: str = "writers") -> forms.CharField:
    widget = forms.TextInput({"list": offers, "autocomplete": "off"})
    return forms.CharField(label=label, help_text=help_text, required=required, widget=widget)


def reward_field(help_text: str = "", required: bool = False) -> forms.CharField:
    return model_field("Reward model", help_text, required, offers="rewards")


MODES = "`cite:MODEL` answers from passages, and `plain:MODEL` without."


def offered_rewards(checkpoints: list[Checkpoint], project: Project) -> tuple[list[str], str]:
    """Their names, and the one to fill in. Another project's model may be chosen, but is never the default."""
    near = catalog.rewards_among(each for each in checkpoints if each.scope in ("", project.slug))
    return list(dict.fromkeys([*near, *catalog.rewards_among(checkpoints)])), next(iter(near), "")


class CorpusField(forms.ModelChoiceField):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(None, to_field_name="name", **arguments)

    def label_from_instance(self, obj: Any) -> str:
        return obj.name


class ModelsForm(forms.Form):
    """The address may fill its fields in. parts/models_form.html shows it with the names that it offers."""

    corpus = CorpusField(required=False, empty_label="None")

    def __init__(self, request: ProjectRequest) -> None:
        initial = {name: clean_text(str(value)) for name, value in request.GET.items()}
        super().__init__(posted(request), request.FILES or None, initial=initial)
        ready = list(catalog.visible(model_scopes(request.user)).filter(ready=True))
        writers = [each for each in ready if each.kind in WRITERS]
        self.near = [*(x.name for x in writers if x.scope in ("", request.project.slug)), catalog.DEFAULT_MODEL]
        self.writers = list(dict.fromkeys([*self.near, *(each.name for each in writers)]))
        self.rewards, self.reward = offered_rewards(ready, request.project)
        if corpus := self.fields.get("corpus"):
            corpus.queryset = corpora.visible(corpus_scopes(request.user, request.project))  # type: ignore[attr-defined]

    def names(self, field: str) -> list[str]:
        return self.cleaned_data[field].replace(",", " ").split()


class GenerateForm(ModelsForm):
    models = forms.MultipleChoiceField(required=False, widget=forms.CheckboxSelectMultiple)
    others = model_field(
        "Other models",
        "Names or Hugging Face ids, separated by spaces. Put `plain:`, `cite:`, `rag-sequence:` or `rag-token:` "
        "before one to say how it uses passages; the same model may stand twice.",
        required=False,
    )
    k = forms.IntegerField(label="Candidates per prompt (K)", min_value=2, max_value=MAX_K)
    field_order = ["models", "others", "corpus", "k"]

    def __init__(self, request: ProjectRequest) -> None:
        super().__init__(request)
        fields: dict[str, Any] = self.fields
        fields["models"].choices = [(name, name) for name in self.writers]
        fields[
            "corpus"
        ].help_text = "Passages are found in it for each prompt. Chat models cite them; BART and T5 use RAG-Sequence."
        asked = self.initial.get("model")
        self.initial.update(models=[asked if asked in self.writers else self.writers[0]], k=request.project.k)
