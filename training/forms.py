from typing import Any

from django import forms

from labeling.models import Project
from rankloop.catalog import services as catalog
from rankloop.catalog.models import Kind
from rankloop.jobs.models import STOPPED
from training import launching, texts
from training.models import PretrainText, Run

ALL = "all"  # the three methods, one after another


class LaunchForm(forms.Form):
    name = forms.CharField(max_length=90, help_text="The checkpoint's name in the catalog.")
    model = forms.CharField(
        label="Start from",
        widget=forms.TextInput({"list": "models", "autocomplete": "off"}),
        help_text="A name from the catalog, or a Hugging Face id.",
    )
    reward_model = forms.ChoiceField()
    pretrain_text: Any = forms.ModelChoiceField(None, label="Pretraining text", required=False, empty_label="None")
    upload = forms.FileField(
        label="Or upload one", required=False, help_text="Plain text. Without any, it is plain PPO."
    )
    snapshot = forms.ChoiceField(label="Data", required=False)
    preset = forms.ChoiceField(choices=launching.PRESETS, initial="quick", widget=forms.RadioSelect)

    def __init__(self, data: Any, files: Any, project: Project, method: str, scopes: list[str]) -> None:
        usable = list(catalog.visible(scopes).exclude(job__state__in=STOPPED))
        self.project, self.method = project, method
        self.models = [c.name for c in usable if c.kind == Kind.POLICY] + [catalog.DEFAULT_MODEL]
        rewards = [(c.name, c.name) for c in usable if c.kind == Kind.REWARD]
        own_texts = PretrainText.objects.filter(project=project).order_by("-id")
        # SFT starts from a model that was not trained here; the others from the newest SFT model.
        sft = Run.objects.filter(project=project, method="sft", checkpoint__in=usable).order_by("id").last()
        untrained = [c.name for c in usable if c.kind == Kind.POLICY and not c.job_id] + [catalog.DEFAULT_MODEL]
        initial = {
            "name": _free_name(project.slug if method == ALL else f"{project.slug}-{method}"),
            "model": sft.name if sft and method in ("rm", "ppo") else untrained[0],
            "pretrain_text": own_texts.first(),
        }
        super().__init__(data, files, initial=initial)
        fields: dict[str, Any] = self.fields
        names = project.snapshots.filter(discarded=False, holds_erased=False).exclude(sha256="").order_by("-id")
        fields["snapshot"].choices = [("", "Today's, in a new snapshot"), *names.values_list("name", "name")]
        fields["pretrain_text"].queryset = own_texts
        fields["pretrain_text"].label_from_instance = lambda text: text.name
        fields["reward_model"].choices = rewards or [("", "None yet: train one first")]
        if method == "sft":
            fields["reward_model"].choices, fields["reward_model"].required = [("", "None"), *rewards], False
            fields["reward_model"].help_text = "With one, the run keeps the validated checkpoint that scores best."
        if method == ALL:
            fields["name"].help_text = "The three checkpoints get this name with -sft, -rm and -ppo."
        if method in ("rm", ALL):
            del fields["reward_model"]
        if method in ("sft", "rm"):
            del fields["pretrain_text"], fields["upload"]

    def request(self, settings: dict[str, object]) -> launching.Request:
        given = self.cleaned_data
        upload = given.get("upload")
        text = texts.store(self.project, upload.name, upload) if upload else given.get("pretrain_text")
        reward_model = given.get("reward_model", "")
        return launching.Request(
            self.method, given["name"], given["model"], reward_model, text, given["preset"], settings, given["snapshot"]
        )


def _free_name(stem: str) -> str:
    taken = list(catalog.visible(None).filter(name__istartswith=stem).values_list("name", flat=True))
    number = 1
    while any(f"{name.lower()}-".startswith(f"{stem}-{number}-") for name in taken):
        number += 1
    return f"{stem}-{number}"
