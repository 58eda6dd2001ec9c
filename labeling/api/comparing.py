from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from labeling import figures, playground, studies
from labeling.access import model_scopes
from labeling.api.base import ProjectView
from labeling.models import Study
from rankloop.accounts.models import Role
from rankloop.schema import settings_field
from retrieval.generators.options import PlayOptions


class Standings(serializers.Serializer):
    data = serializers.DictField(allow_null=True, help_text="Null until it has first been computed.")  # type: ignore[assignment]
    refreshing = serializers.BooleanField()


class Leaderboard(ProjectView):
    """Bradley-Terry strengths, raw and controlled for length, and the model judges' agreement with people."""

    roles = {"GET": Role.RESEARCHER}

    @extend_schema(responses=Standings)
    def get(self, request: Request, slug: str) -> Response:
        return Response(vars(figures.get(self.project, "standings")))


class NewStudy(serializers.Serializer):
    a = serializers.CharField()
    b = serializers.CharField()
    corpus = serializers.CharField(default="", allow_blank=True)
    settings = settings_field(studies.StudyOptions)


class StudySerializer(serializers.Serializer):
    """Describes studies.result."""

    id = serializers.IntegerField()
    job = serializers.IntegerField()
    judgments = serializers.IntegerField()
    judgments_needed = serializers.IntegerField(allow_null=True)
    win_rate = serializers.DictField(allow_null=True, help_text="A's: value, low, high, and a verdict.")
    criteria = serializers.DictField()

    def to_representation(self, instance: Study) -> dict[str, Any]:
        return studies.result(instance)


class StudyView(ProjectView):
    serializer_class: Any = StudySerializer
    queryset = Study.objects.select_related("job")


class Studies(StudyView, generics.ListAPIView):
    """Blind comparisons of two models on the test split."""

    roles = {"GET": Role.RESEARCHER, "POST": Role.ADMIN}

    def get_serializer_class(self) -> Any:
        return NewStudy if self.request.method == "POST" else StudySerializer

    @extend_schema(responses={202: StudySerializer})
    def post(self, request: Request, slug: str) -> Response:
        study = studies.start(self.project, **self.with_corpus(), scopes=model_scopes(request.user))
        return Response(studies.result(study), status=202)


class StudyDetail(StudyView, generics.RetrieveDestroyAPIView):
    """Deleting takes its tasks out of the queue, and keeps what has been judged."""

    roles = {"GET": Role.RESEARCHER, "DELETE": Role.ADMIN}

    def perform_destroy(self, instance: Study) -> None:
        studies.close(instance)


class Play(serializers.Serializer):
    prompt = serializers.CharField()
    models = serializers.ListField(child=serializers.CharField(), max_length=playground.MOST_MODELS)
    reward_model = serializers.CharField(default="", allow_blank=True)
    corpus = serializers.CharField(default="", allow_blank=True)
    settings = settings_field(PlayOptions)


class Played(serializers.Serializer):
    columns = serializers.ListField(child=serializers.DictField(), help_text="By model: its drafts, the best first.")
    evidence = serializers.ListField(child=serializers.DictField())
    ticket = serializers.CharField(allow_null=True, help_text="Null unless two answers differ.")


class Playground(ProjectView):
    """One prompt, answered by several models."""

    roles = {"POST": Role.ADMIN}
    serializer_class = Play

    @extend_schema(responses=Played)
    def post(self, request: Request, slug: str) -> Response:
        return Response(playground.compare(self.project, **self.with_corpus(), scopes=model_scopes(request.user)))


class Ticket(serializers.Serializer):
    ticket = serializers.CharField(write_only=True)
    prompt = serializers.IntegerField(read_only=True)


class SendAnswers(ProjectView):
    """Put the playground's answers first in the labelers' queue."""

    roles = {"POST": Role.ADMIN}
    serializer_class = Ticket

    def post(self, request: Request, slug: str) -> Response:
        return Response({"prompt": playground.send(self.project, self.username, self.given()["ticket"]).pk})
