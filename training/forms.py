from dataclasses import replace
from typing import Any

from django import forms

from labeling.access import ProjectRequest, corpus_scopes, model_scopes
from labeling.model_forms import CorpusField, model_field, offered_rewards, reward_field
from rankloop.catalog import services as catalog
from rankloop.catalog.models import Kind
from rankloop.ml.options import SpreadOptions
from rankloop.pages import OptionsForm, posted
from retrieval import corpora
from retrieval.engine.options import DEFAULT_ENCODER
from training import forecast, launching, texts
from training.algorithms.config import METHODS
from training.models import PretrainText, Run

ALL = "all"  # SFT, reward model and PPO, one after another
STARTS = {"dpr": DEFAULT_ENCODER, "rag": "google/flan-t5-small"}
REWARD_HELP = {
    "sft": "With one, the run keeps the validated checkpoint that scores best.",
    "dpo": "DPO does not learn from it; it only scores the sample outputs.",
}


class LaunchForm(forms.Form):
    name = forms.CharField(max_length=90, help_text="The checkpoint's name in the catalog.")
    model = model_field("Start from", "A name from the catalog, or a Hugging Face id.", offers="models")
    # These two are not required, since the launch says what to do about a missing one.
    reward_model = reward_field("One from the catalog, or a Hugging Face id. It may have another tokenizer.")
    corpus = CorpusField(required=False, empty_label=None)
    guard = model_field(
        "Guard",
        "A second reward model that ends the run when the first is being gamed. `auto` trains one first.",
        required=False,
        offers="guards",
    )
    pretrain_text: Any = forms.ModelChoiceField(None, label="Pretraining text", required=False, empty_label="None")
    upload = forms.FileField(
        label="Or upload one", required=False, help_text="Plain text, mixed in so that the model forgets less."
    )
    top_ranked = forms.BooleanField(label="SFT also learns the top-ranked candidates (top_ranked)", required=False)
    snapshot = forms.ChoiceField(label="Data", required=False)
    preset = forms.ChoiceField(choices=launching.PRESETS, initial="quick", widget=forms.RadioSelect)

    def __init__(self, request: ProjectRequest, method: str, like: Run | None = None) -> None:
        project, usable, own = request.project, list(catalog.usable(model_scopes(request.user))), METHODS.get(method)
        self.project, self.method = project, method
        self.models = [c.name for c in usable if c.kind == Kind.POLICY] + [catalog.DEFAULT_MODEL]
        self.rewards, reward = offered_rewards(usable, project)
        own_texts = PretrainText.objects.filter(project=project).order_by("-id")
        # SFT starts from a model that was not trained here; the others from the newest SFT model.
        sft = Run.objects.filter(project=project, method="sft", checkpoint__in=usable).order_by("id").last()
        untrained = [c.name for c in usable if c.kind == Kind.POLICY and not c.scope] + [catalog.DEFAULT_MODEL]
        initial: dict[str, Any] = {
            "name": _free_name(project.slug if method == ALL else f"{project.slug}-{method}"),
            "model": sft.name if sft and method not in ("sft", ALL) else untrained[0],
            "reward_model": reward if own and own.reward_model == "required" else "",
            "pretrain_text": None if method == "sft" else own_texts.first(),
        }
        if not own:
            initial["top_ranked"] = not forecast.has(project, None, "demonstrations")
        if request.GET.get("reward_model") in self.rewards:
            initial["reward_model"] = request.GET["reward_model"]
        if own and own.takes_corpus:
            self.models = [c.name for c in usable if c.kind == own.makes] + [STARTS[method]]
            initial["model"] = STARTS[method]
        if like:
            initial |= {
                name: getattr(like, name) for name in ("model", "reward_model", "guard", "pretrain_text", "corpus")
            }
            initial |= {"snapshot": like.snapshot.name, "preset": "standard"}
        super().__init__(posted(request), request.FILES or None, initial=initial)
        # A method's own settings include these, and *All three* has no others.
        self.spread = OptionsForm(SpreadOptions, posted(request), like.options if like else None)
        self.spread.order_fields(["processes", "hosts", "strategy"])
        fields: dict[str, Any] = self.fields
        names = project.snapshots.filter(discarded=False, holds_erased=False).exclude(sha256="").order_by("-id")
        fields["snapshot"].choices = [("", "Today's, in a new snapshot"), *names.values_list("name", "name")]
        fields["pretrain_text"].queryset = own_texts
        fields["pretrain_text"].label_from_instance = lambda text: text.name
        if method in REWARD_HELP:
            fields["reward_model"].help_text = f"Optional. {REWARD_HELP[method]}"
        if own:
            del fields["top_ranked"]  # SFT has it among its settings
        else:
            fields["name"].help_text = "The three checkpoints get this name with -sft, -rm and -ppo."
        if not own or own.reward_model == "none":
            del fields["reward_model"]
        fields["corpus"].queryset = corpora.visible(corpus_scopes(request.user, project))
        if own and own.reward_model != "required":
            del fields["guard"]
        if not own or not own.takes_corpus:
            del fields["corpus"]
        if own and not own.takes_text:
            del fields["pretrain_text"], fields["upload"]

    def is_valid(self) -> bool:
        return super().is_valid() and self.spread.is_valid()

    def requests(self, settings: dict[str, object]) -> list[launching.Request]:
        given = self.cleaned_data
        upload = given.get("upload")
        text = texts.store(self.project, upload.name, upload) if upload else given.get("pretrain_text")
        rest: Any = {name: value for name, value in given.items() if name not in ("upload", "top_ranked")}
        rest["pretrain_text"] = text
        request = launching.Request(self.method, settings=settings | self.spread.given(), **rest)
        if self.method != ALL:
            return [request]
        sft, *later = launching.chain(request)
        return [replace(sft, settings={**sft.settings, "top_ranked": given["top_ranked"]}), *later]


def _free_name(stem: str) -> str:
    taken = list(catalog.visible(None).filter(name__istartswith=stem).values_list("name", flat=True))
    number = 1
    while any(f"{name.lower()}-".startswith(f"{stem}-{number}-") for name in taken):
        number += 1
    return f"{stem}-{number}"
