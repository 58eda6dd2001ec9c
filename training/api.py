from dataclasses import asdict
from typing import Any

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from labeling.access import model_scopes
from labeling.api.base import ProjectView
from labeling.models import Project
from rankloop.accounts.models import Role
from rankloop.catalog import download
from rankloop.catalog import services as catalog
from rankloop.catalog.models import Checkpoint
from rankloop.errors import Refused
from rankloop.schema import settings_field
from training import launching, texts
from training.algorithms.config import METHODS
from training.models import PretrainText, Run


class Launch(serializers.Serializer):
    method = serializers.ChoiceField(list(METHODS))
    name = serializers.CharField()
    model = serializers.CharField(help_text="A catalog name, also that of a run still queued, or a Hub id.")
    reward_model = serializers.CharField(default="", allow_blank=True)
    pretrain_text = serializers.IntegerField(default=None, allow_null=True, min_value=1, max_value=2**62)
    preset = serializers.ChoiceField(list(launching.PRESETS), default="standard")
    settings = settings_field(*(method.options for method in METHODS.values()))
    snapshot = serializers.CharField(default="", help_text="Its name; by default a new one.")
    guard = serializers.CharField(
        default="", allow_blank=True, help_text="A second reward model, or auto to train one."
    )
    corpus = serializers.CharField(default="", allow_blank=True, help_text="Its name, for dpr and rag.")


class RunSerializer(serializers.Serializer):
    """Describes Run.as_json, which the command prints too."""

    id = serializers.IntegerField()
    name = serializers.CharField()
    method = serializers.CharField()
    state = serializers.CharField()
    error = serializers.CharField(allow_blank=True)
    job = serializers.IntegerField()
    settings = serializers.DictField()
    warnings = serializers.ListField(child=serializers.CharField())
    metrics = serializers.DictField(child=serializers.FloatField(), required=False, help_text="Once it has succeeded.")
    points = serializers.ListField(child=serializers.DictField(), required=False, help_text="Only for a single run.")

    def to_representation(self, instance: Run) -> dict[str, Any]:
        return instance.as_json()


class RunView(ProjectView):
    serializer_class = RunSerializer
    queryset = Run.objects.select_related("job", "checkpoint", "snapshot")


def text_of(project: Project, pk: int | None) -> PretrainText | None:
    if not (found := PretrainText.objects.filter(project=project, pk=pk or 0).first()) and pk:
        raise Refused("pretrain_text is not the id of one of this project's texts.")
    return found


def _request(view: ProjectView) -> launching.Request:
    given = view.with_corpus()
    given["pretrain_text"] = text_of(view.project, given["pretrain_text"])
    return launching.Request(**given)


class Runs(RunView, generics.ListAPIView):
    """Training runs."""

    roles = {"GET": Role.RESEARCHER, "POST": Role.ADMIN}

    def get_serializer_class(self) -> Any:
        return Launch if self.request.method == "POST" else RunSerializer

    @extend_schema(responses={202: RunSerializer})
    def post(self, request: Request, slug: str) -> Response:
        run = launching.launch(self.project, _request(self), model_scopes(request.user))
        return Response(run.as_json(), status=202)


class ForecastSerializer(serializers.Serializer):
    learns_from = serializers.CharField()
    train = serializers.IntegerField()
    validation = serializers.IntegerField()
    steps = serializers.IntegerField(allow_null=True)
    memory = serializers.IntegerField(allow_null=True, help_text="Bytes.")
    seconds = serializers.IntegerField(allow_null=True)
    machine = serializers.DictField(allow_null=True)


class Forecasts(ProjectView):
    """The data that a launch would have and about what it would take, or why it cannot work. Nothing is stored."""

    roles = {"POST": Role.ADMIN}
    serializer_class = Launch

    @extend_schema(responses=ForecastSerializer)
    def post(self, request: Request, slug: str) -> Response:
        *_, found = launching.preview(self.project, [_request(self)], model_scopes(request.user))
        return Response(ForecastSerializer(asdict(found)).data)


class RunCheckpoint(RunView):
    """The run's model as a zip file, with its model card and lineage."""

    roles = {"GET": Role.ADMIN}

    @extend_schema(responses={(200, "application/zip"): bytes})
    def get(self, request: Request, slug: str, pk: int) -> StreamingHttpResponse:
        return download.response(self.get_object().checkpoint)


class RunDetail(RunView):
    """A run with all that it has measured so far, and its sample outputs."""

    roles = {"GET": Role.RESEARCHER}

    def get(self, request: Request, slug: str, pk: int) -> Response:
        run: Run = self.get_object()
        return Response(run.as_json() | {"points": list(run.points.order_by("id").values("step", "values", "samples"))})


class TextSerializer(serializers.ModelSerializer):
    file = serializers.FileField(write_only=True)

    class Meta:
        model = PretrainText
        fields = ["id", "name", "sha256", "file"]
        read_only_fields = ["name", "sha256"]


class Texts(ProjectView, generics.ListAPIView):
    """Plain text to mix into SFT, PPO or RLOO."""

    roles = {"GET": Role.ADMIN, "POST": Role.ADMIN}
    parser_classes = [MultiPartParser]
    serializer_class = TextSerializer
    queryset = PretrainText.objects.all()

    @extend_schema(responses={201: TextSerializer})
    def post(self, request: Request, slug: str) -> Response:
        file = self.given()["file"]
        return Response(TextSerializer(texts.store(self.project, file.name, file)).data, status=201)


class CheckpointSerializer(serializers.ModelSerializer):
    class Meta:
        model = Checkpoint
        fields = ["name", "kind", "parents", "snapshot", "ready", "created_at"]


class Models(ProjectView, generics.ListAPIView):
    """The catalog's models that you may use."""

    roles = {"GET": Role.ADMIN}
    serializer_class = CheckpointSerializer
    queryset = Checkpoint.objects.all()
    within = "scope"

    def filter_queryset(self, queryset: Any) -> QuerySet[Any]:
        return catalog.visible(model_scopes(self.request.user))


urlpatterns = [
    path("projects/<slug:slug>/runs/", Runs.as_view()),
    path("projects/<slug:slug>/runs/<int:pk>/", RunDetail.as_view()),
    path("projects/<slug:slug>/runs/<int:pk>/checkpoint/", RunCheckpoint.as_view()),
    path("projects/<slug:slug>/forecast/", Forecasts.as_view()),
    path("projects/<slug:slug>/pretraining-texts/", Texts.as_view()),
    path("projects/<slug:slug>/models/", Models.as_view()),
]
