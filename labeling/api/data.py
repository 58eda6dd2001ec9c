from typing import Any

from django.http import StreamingHttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import generics, serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from labeling import erasure, generation, snapshots
from labeling.access import model_scopes
from labeling.api.base import ProjectView, parameters
from labeling.api.jobs import JobSerializer, started
from labeling.exporting.asking import ExportForm
from labeling.importing import files
from labeling.importing import job as importing
from labeling.models import Snapshot
from labeling.views.data import download
from rankloop import uploads
from rankloop.accounts.models import Role
from rankloop.errors import Refused
from rankloop.schema import settings_field
from rankloop.text.clean import clean_text
from rankloop.text.writers import FILE_TYPES
from retrieval.generators.options import MODES, GenerationOptions

starts_a_job = extend_schema(responses={202: JobSerializer})


class Upload(serializers.Serializer):
    file = serializers.FileField(write_only=True)
    upload = serializers.CharField(read_only=True, help_text="Its key, good for a week.")


class Uploads(ProjectView):
    """Send a file, to preview and import by its key."""

    roles = {"POST": Role.RESEARCHER}
    parser_classes = [MultiPartParser]
    serializer_class = Upload

    @extend_schema(responses={201: Upload})
    def post(self, request: Request, slug: str) -> Response:
        file = self.given()["file"]
        return Response({"upload": uploads.stage(self.project.slug, [(file.name, file)])}, status=201)


class Import(serializers.Serializer):
    upload = serializers.CharField(default="")
    dataset = serializers.CharField(default="", max_length=300, help_text="On the Hugging Face Hub: owner/name.")
    split = serializers.CharField(default="")
    strict = serializers.BooleanField(default=False)
    mapping = serializers.DictField(child=serializers.CharField(), default=dict, help_text="Field to column.")
    encoding = serializers.CharField(default="")


class Imports(ProjectView):
    """Import an upload or a data set."""

    roles = {"POST": Role.RESEARCHER}
    serializer_class = Import

    @starts_a_job
    def post(self, request: Request, slug: str) -> Response:
        given = self.given()
        upload, dataset = given.pop("upload"), given.pop("dataset")
        if bool(upload) == bool(dataset):
            raise Refused("Give `upload` or `dataset`, one of the two.")
        return started(importing.start(self.project, files.Options(**given), upload=upload, dataset=dataset))


class Previewed(serializers.Serializer):
    columns = serializers.ListField(child=serializers.CharField())
    rows = serializers.ListField(child=serializers.DictField(), help_text="Each has `line`, and `record` or `problem`.")


class Preview(Imports):
    """An upload's first rows, as an import would read them."""

    @extend_schema(responses=Previewed)
    def post(self, request: Request, slug: str) -> Response:
        given = self.given()
        upload, _ = given.pop("upload"), given.pop("dataset")
        return Response(files.preview(uploads.staged(self.project.slug, upload)[0], files.Options(**given)))


class Generation(serializers.Serializer):
    models = serializers.ListField(
        child=serializers.CharField(), max_length=9, help_text=f"MODEL, or MODE:MODEL with one of {', '.join(MODES)}."
    )
    corpus = serializers.CharField(default="", allow_blank=True, help_text="Its name.")
    k = serializers.IntegerField(default=None, allow_null=True)
    settings = settings_field(GenerationOptions)


class Generations(ProjectView):
    """Sample candidates for the prompts that these models have not answered."""

    roles = {"POST": Role.ADMIN}
    serializer_class = Generation

    @starts_a_job
    def post(self, request: Request, slug: str) -> Response:
        given, scopes = self.with_corpus(), model_scopes(request.user)
        return started(generation.start(self.project, given.pop("models"), **given, scopes=scopes))


class Download(ProjectView):
    """An export, streamed. With `folder` it is a zip file."""

    roles = {"GET": Role.RESEARCHER}
    media_types = ["application/zip", *(each.media_type for each in FILE_TYPES.values())]

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        return super().perform_content_negotiation(request, force=True)  # the query says which type, not Accept

    @extend_schema(parameters=parameters(ExportForm), responses={(200, each): bytes for each in media_types})
    def get(self, request: Request, slug: str) -> StreamingHttpResponse:
        return download(ExportForm(request.query_params).export(self.project, is_admin=self.role >= Role.ADMIN))


class Erasure(serializers.Serializer):
    user_id = serializers.CharField(max_length=200)


class Erasures(ProjectView):
    """Erase a user ID's prompts for good. The job's result names the snapshots and checkpoints that held them."""

    roles = {"POST": Role.ADMIN}
    serializer_class = Erasure

    @starts_a_job
    def post(self, request: Request, slug: str) -> Response:
        return started(erasure.start(self.project, self.given()["user_id"]))


class SnapshotSerializer(serializers.ModelSerializer):
    name = serializers.CharField(default="")

    class Meta:
        model = Snapshot
        fields = ["id", "name", "judges", "job", "sha256", "card", "holds_erased", "discarded", "created_at"]
        read_only_fields = fields[3:]


class SnapshotView(ProjectView):
    serializer_class = SnapshotSerializer
    queryset = Snapshot.objects.all()


class Snapshots(SnapshotView, generics.ListAPIView):
    """A new snapshot has its hash and card once its job has succeeded."""

    roles = {"GET": Role.RESEARCHER, "POST": Role.RESEARCHER}

    @extend_schema(responses={202: SnapshotSerializer})
    def post(self, request: Request, slug: str) -> Response:
        return Response(SnapshotSerializer(snapshots.take(self.project, **self.given())).data, status=202)


class SnapshotDetail(SnapshotView, generics.RetrieveDestroyAPIView):
    """Deleting discards the data and keeps the card."""

    roles = {"GET": Role.RESEARCHER, "DELETE": Role.ADMIN}

    def perform_destroy(self, instance: Snapshot) -> None:
        snapshots.discard(instance)


class SnapshotDiff(SnapshotView):
    """What was added and removed since another snapshot."""

    roles = {"GET": Role.RESEARCHER}

    @extend_schema(parameters=[OpenApiParameter("since", required=True, description="Its name.")], responses=dict)
    def get(self, request: Request, slug: str, pk: int) -> Response:
        names = clean_text(request.query_params.get("since", "")), self.get_object().name
        return Response(snapshots.diff(*(snapshots.find(self.project, name) for name in names)))
