"""Models that assist the labeling."""

from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render

from labeling.access import ProjectRequest, model_scopes, requires
from labeling.model_forms import ModelsForm, model_field, reward_field
from rankloop.accounts.models import Role
from rankloop.pages import OptionsForm, posted, refusals_on
from training import selection

PURPOSES = {
    "order": "Puts first the waiting training tasks that a reward model is least sure about.",
    "audit": "Sends to review the rankings that a reward model has not seen and is sure are wrong.",
    "judge": "A model ranks tasks. Its labels are marked, and stay out of exports and training.",
}
ASSISTANTS = {kind: (each.title, PURPOSES[kind]) for kind, each in selection.KINDS.items()}


class AssistantForm(ModelsForm):
    corpus = None  # type: ignore[assignment]

    def __init__(self, request: ProjectRequest, kind: str) -> None:
        super().__init__(request)
        self.fields["model"] = model_field("Judge") if kind == "judge" else reward_field(required=True)
        self.initial.setdefault("model", self.writers[0] if kind == "judge" else self.reward)


@requires(Role.ADMIN)
def assist(request: ProjectRequest, kind: str = "order") -> HttpResponse:
    if kind not in ASSISTANTS:
        raise Http404
    project, form = request.project, AssistantForm(request, kind)
    options = OptionsForm(selection.KINDS[kind].options, posted(request))
    if form.is_valid() and options.is_valid():
        with refusals_on(form):
            job = selection.start(
                project, kind, form.cleaned_data["model"], options.given(), model_scopes(request.user)
            )
            return redirect("job", project.slug, job.pk)
    context = {"form": form, "options": options, "kind": kind, "assistants": ASSISTANTS, "about": ASSISTANTS[kind]}
    return render(request, "training/assist.html", context)
