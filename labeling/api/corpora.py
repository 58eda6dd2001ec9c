from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from labeling.access import corpus_scopes, model_scopes
from labeling.api.base import ProjectView
from labeling.api.data import starts_a_job
from labeling.api.jobs import started
from rankloop.accounts.models import Role
from rankloop.schema import settings_field
from retrieval import answering, building, corpora, searching
from retrieval.engine.options import DEFAULT_RERANKER, MAX_HITS, METHODS, IndexOptions
from retrieval.generators.options import MODES, AnswerOptions
from retrieval.models import Corpus


class CorpusSerializer(serializers.Serializer):
    """Describes Corpus.as_json. The rest is there once it has an index."""

    id = serializers.IntegerField(read_only=True)
    corpus = serializers.CharField(help_text="Its name.")
    version = serializers.IntegerField(required=False)
    documents = serializers.IntegerField(required=False)
    passages = serializers.IntegerField(required=False)
    recall = serializers.FloatField(required=False, allow_null=True, help_text="Of dense search, if approximate.")
    passage_encoder = serializers.CharField(required=False)
    query_encoder = serializers.CharField(required=False)

    def to_representation(self, instance: Corpus) -> dict[str, Any]:
        return instance.as_json()


class NewCorpus(serializers.Serializer):
    name = serializers.CharField()


class CorpusView(ProjectView):
    serializer_class: Any = CorpusSerializer
    queryset = Corpus.objects.all()

    def get_queryset(self) -> QuerySet[Any]:
        fake = getattr(self, "swagger_fake_view", False)
        return corpora.visible([] if fake else corpus_scopes(self.request.user, self.project))


class Corpora(CorpusView, generics.ListAPIView):
    """A new corpus has no index until it gets documents."""

    roles = {"GET": Role.RESEARCHER, "POST": Role.ADMIN}

    def get_serializer_class(self) -> Any:
        return NewCorpus if self.request.method == "POST" else CorpusSerializer

    @extend_schema(responses={201: CorpusSerializer})
    def post(self, request: Request, slug: str) -> Response:
        return Response(corpora.create(self.given()["name"], slug).as_json(), status=201)


class CorpusDetail(CorpusView, generics.RetrieveDestroyAPIView):
    """When a corpus is deleted, prompts keep their evidence."""

    roles = {"GET": Role.RESEARCHER, "DELETE": Role.ADMIN}

    def perform_destroy(self, instance: Corpus) -> None:
        corpora.delete(instance)


class DocumentFiles(serializers.Serializer):
    file = serializers.ListField(child=serializers.FileField(allow_empty_file=True), min_length=1)
    encoder = serializers.CharField(default="")
    encoding = serializers.CharField(default="")


class DocumentQuery(serializers.Serializer):
    q = serializers.CharField(default="", allow_blank=True, help_text="Within the id or the title.")
    skip = serializers.IntegerField(default=0, min_value=0, max_value=2**31)
    limit = serializers.IntegerField(default=100, min_value=1, max_value=1000)


class DocumentList(serializers.Serializer):
    count = serializers.IntegerField()
    results = serializers.ListField(child=serializers.DictField(), help_text="id, title, pages and passages.")


class Documents(CorpusView):
    """Add files, or a zip file of a folder. A document of the same id is replaced."""

    roles = {"GET": Role.RESEARCHER, "POST": Role.ADMIN}
    parser_classes = [MultiPartParser]
    serializer_class = DocumentFiles

    @extend_schema(parameters=[DocumentQuery], responses=DocumentList, description="In the order of their ids.")
    def get(self, request: Request, slug: str, pk: int) -> Response:
        (query := DocumentQuery(data=request.query_params)).is_valid(raise_exception=True)
        count, found = searching.opened(self.get_object()).listed(*query.validated_data.values())
        return Response({"count": count, "results": found})

    @starts_a_job
    def post(self, request: Request, slug: str, pk: int) -> Response:
        corpus, given = self.get_object(), self.given()
        files = [(file.name, file) for file in given.pop("file")]
        return started(
            building.start(corpus, files, building.check(building.Change(**given), model_scopes(request.user)), slug)
        )


class ChangeSerializer(serializers.Serializer):
    deleted = serializers.ListField(child=serializers.CharField(), default=list, help_text="Ids of documents.")
    encoder = serializers.CharField(default="", help_text="A catalog name, a Hub id, or none.")
    query_encoder = serializers.CharField(default="", help_text="The question encoder of a DPR pair.")
    settings = settings_field(IndexOptions)


class Changes(CorpusView):
    """Delete documents, or change the encoder or the settings. What is not given stays."""

    roles = {"POST": Role.ADMIN}
    serializer_class = ChangeSerializer

    @starts_a_job
    def post(self, request: Request, slug: str, pk: int) -> Response:
        corpus, change = self.get_object(), building.Change(**self.given())
        return started(building.start(corpus, [], building.check(change, model_scopes(request.user)), slug))


class SearchSerializer(serializers.Serializer):
    queries = serializers.ListField(child=serializers.CharField(allow_blank=True), max_length=100, write_only=True)
    method = serializers.ChoiceField(["auto", *METHODS], default="auto", write_only=True)
    k = serializers.IntegerField(default=10, min_value=1, max_value=MAX_HITS, write_only=True)
    reranker = serializers.CharField(default="", write_only=True, help_text="A cross-encoder.")
    results = serializers.ListField(
        child=serializers.ListField(child=serializers.DictField()),
        read_only=True,
        help_text="For each query: document_id, passage_id, score, text, title, page, start and end.",
    )


class Search(CorpusView):
    """Search with up to 100 queries."""

    roles = {"POST": Role.RESEARCHER}
    serializer_class = SearchSerializer

    def post(self, request: Request, slug: str, pk: int) -> Response:
        corpus, given = self.get_object(), self.given()
        if given["reranker"] not in ("", DEFAULT_RERANKER) and self.role < Role.ADMIN:
            self.permission_denied(request, f"A reranker other than {DEFAULT_RERANKER} takes the admin role.")
        given["reranker"] = searching.reranker_location(given["reranker"], model_scopes(request.user))
        return Response({"results": searching.search(corpus, **given)})


class CorpusQuestion(serializers.Serializer):
    question = serializers.CharField()
    model = serializers.CharField(help_text=f"MODEL, or MODE:MODEL with one of {', '.join(MODES)}.")
    settings = settings_field(AnswerOptions)


class CitedAnswer(serializers.Serializer):
    answer = serializers.CharField(allow_blank=True)
    sources = serializers.ListField(child=serializers.DictField())
    citations = serializers.ListField(child=serializers.IntegerField())
    invalid_citations = serializers.ListField(child=serializers.IntegerField())


class Ask(CorpusView):
    """One answer, with the sources that the model was shown."""

    roles = {"POST": Role.ADMIN}
    serializer_class = CorpusQuestion

    @extend_schema(responses=CitedAnswer)
    def post(self, request: Request, slug: str, pk: int) -> Response:
        return Response(answering.ask(self.get_object(), **self.given(), scopes=model_scopes(request.user)))
