from django.shortcuts import get_object_or_404
from django.urls import path
from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from labeling.access import model_scopes
from labeling.api.base import ProjectView
from rankloop.accounts.models import Role
from rankloop.errors import Refused
from training import launching, texts
from training.algorithms.config import METHODS
from training.models import PretrainText, Run, runs_of


class LaunchSerializer(serializers.Serializer):
    method = serializers.ChoiceField(list(METHODS))
    name = serializers.CharField()
    model = serializers.CharField()
    reward_model = serializers.CharField(default="", allow_blank=True)
    pretrain_text = serializers.IntegerField(default=None, allow_null=True, min_value=1, max_value=2**62)
    preset = serializers.ChoiceField(list(launching.PRESETS), default="standard")
    settings = serializers.DictField(default=dict)


class Runs(ProjectView):
    roles = {"GET": Role.RESEARCHER, "POST": Role.ADMIN}

    def get(self, request: Request, slug: str) -> Response:
        return Response({"results": [run.as_json() for run in runs_of(self.project)]})

    def post(self, request: Request, slug: str) -> Response:
        given = LaunchSerializer(data=request.data)
        given.is_valid(raise_exception=True)
        fields = dict(given.validated_data)
        if pk := fields["pretrain_text"]:
            fields["pretrain_text"] = PretrainText.objects.filter(project=self.project, pk=pk).first()
            if not fields["pretrain_text"]:
                raise Refused("pretrain_text is not the id of one of this project's texts.")
        run = launching.launch(self.project, launching.Request(**fields), model_scopes(request.user))
        return Response(run.as_json(), status=202)


class RunDetail(ProjectView):
    roles = {"GET": Role.RESEARCHER}

    def get(self, request: Request, slug: str, run: int) -> Response:
        found: Run = get_object_or_404(runs_of(self.project), pk=run)
        return Response(found.as_json() | {"points": list(found.points.order_by("id").values("step", "values"))})


class Texts(ProjectView):
    roles = {"POST": Role.ADMIN}
    parser_classes = [MultiPartParser]

    def post(self, request: Request, slug: str) -> Response:
        if not (file := request.FILES.get("file")):
            raise Refused("Send the text as the multipart field `file`.")
        text = texts.store(self.project, file.name, file)
        return Response({"id": text.pk, "name": text.name, "sha256": text.sha256}, status=201)


urlpatterns = [
    path("projects/<slug:slug>/runs/", Runs.as_view()),
    path("projects/<slug:slug>/runs/<int:run>/", RunDetail.as_view()),
    path("projects/<slug:slug>/pretraining-texts/", Texts.as_view()),
]
