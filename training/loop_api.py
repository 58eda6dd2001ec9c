from contextlib import ExitStack
from typing import Any

from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from labeling.access import model_scopes
from labeling.api.base import ProjectView
from labeling.api.data import starts_a_job
from labeling.api.jobs import started
from rankloop import uploads
from rankloop.accounts.models import Role
from rankloop.errors import Refused
from rankloop.schema import settings_field
from training import evaluations, launching, rounds, samples, selection
from training.api import RunView, text_of
from training.evaluating.options import TASKS, EvaluationOptions


class Evaluation(serializers.Serializer):
    models = serializers.ListField(child=serializers.CharField(), default=list, max_length=evaluations.MOST_MODELS)
    reward_model = serializers.CharField(default="", allow_blank=True)
    reference = serializers.CharField(default="", allow_blank=True, help_text="KL is from it; by default the first.")
    corpus = serializers.CharField(default="", allow_blank=True)
    files = serializers.DictField(
        child=serializers.CharField(), default=dict, help_text=f"Uploads' keys, by {', '.join(TASKS)}."
    )
    settings = settings_field(EvaluationOptions)


class Evaluations(ProjectView):
    """Measure models. The job's result holds the figures."""

    roles = {"POST": Role.ADMIN}
    serializer_class = Evaluation

    @starts_a_job
    def post(self, request: Request, slug: str) -> Response:
        given = self.with_corpus()
        if not given["files"].keys() <= TASKS.keys():
            raise Refused(f"The tasks are {', '.join(TASKS)}.")
        with ExitStack() as stack:
            staged = {task: uploads.staged(slug, key)[0] for task, key in given["files"].items()}
            given["files"] = {task: (x.name, stack.enter_context(x.path.open("rb"))) for task, x in staged.items()}
            return started(evaluations.start(self.project, evaluations.Request(**given), model_scopes(request.user)))


class Assistance(serializers.Serializer):
    kind = serializers.ChoiceField(list(selection.KINDS))
    model = serializers.CharField(help_text="A reward model; for judge, any generator.")
    settings = settings_field(*(each.options for each in selection.KINDS.values()))


class Assist(ProjectView):
    """Have a model order the queue by its doubt, check rankings, or rank tasks as a judge."""

    roles = {"POST": Role.ADMIN}
    serializer_class = Assistance

    @starts_a_job
    def post(self, request: Request, slug: str) -> Response:
        return started(selection.start(self.project, **self.given(), scopes=model_scopes(request.user)))


class NewRound(serializers.Serializer):
    model = serializers.CharField(default="", allow_blank=True, help_text="By default the last round's.")
    pretrain_text = serializers.IntegerField(default=None, allow_null=True, min_value=1, max_value=2**62)
    preset = serializers.ChoiceField(list(launching.PRESETS), default="standard")
    settings = serializers.DictField(default=dict, help_text=f"KEY, or STEP.KEY with {', '.join(rounds.STEPS)}.")


class Standing(serializers.Serializer):
    last = serializers.DictField(allow_null=True, help_text="The latest round, with its steps.")
    next = serializers.CharField(help_text="label, round, wait, resume, study or judge.")


class Rounds(ProjectView):
    """Where the loop stands; or start a round."""

    roles = {"GET": Role.RESEARCHER, "POST": Role.ADMIN}
    serializer_class = NewRound

    @extend_schema(responses=Standing)
    def get(self, request: Request, slug: str) -> Response:
        return Response(rounds.standing(self.project))

    @extend_schema(responses={202: Standing})
    def post(self, request: Request, slug: str) -> Response:
        given: Any = self.given()
        given["pretrain_text"] = text_of(self.project, given["pretrain_text"])
        rounds.start(self.project, rounds.Request(**given), model_scopes(request.user))
        return Response(rounds.standing(self.project), status=202)


class ResumeRound(ProjectView):
    """Go on with the latest round at the step that failed."""

    roles = {"POST": Role.ADMIN}

    @extend_schema(request=None, responses={202: Standing})
    def post(self, request: Request, slug: str) -> Response:
        if not (last := rounds.latest(self.project)):
            raise Refused("The project has had no round.")
        rounds.resume(last)
        return Response(rounds.standing(self.project), status=202)


class Sent(serializers.Serializer):
    tasks = serializers.IntegerField()


class SendSamples(RunView):
    """Put the run's sample outputs, each against that of its start, first in the labelers' queue."""

    roles = {"POST": Role.ADMIN}

    @extend_schema(request=None, responses=Sent)
    def post(self, request: Request, slug: str, pk: int) -> Response:
        return Response({"tasks": samples.send(self.get_object())})


urlpatterns = [
    path("projects/<slug:slug>/evaluations/", Evaluations.as_view()),
    path("projects/<slug:slug>/assistance/", Assist.as_view()),
    path("projects/<slug:slug>/rounds/", Rounds.as_view()),
    path("projects/<slug:slug>/rounds/resume/", ResumeRound.as_view()),
    path("projects/<slug:slug>/runs/<int:pk>/send/", SendSamples.as_view()),
]
