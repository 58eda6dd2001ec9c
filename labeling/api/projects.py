from typing import Any

from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from labeling import figures, projects, webhooks
from labeling.access import projects_of
from labeling.api.base import ProjectView
from labeling.forms import SettingsForm
from labeling.models import Guidelines, Project, Webhook
from rankloop.accounts.models import Role


class Question(serializers.Serializer):
    key = serializers.CharField(max_length=80)
    label = serializers.CharField(max_length=60)  # type: ignore[assignment]
    scale = serializers.ChoiceField([0, *range(2, 10)], help_text="A rating from 1 to this; 0 for yes or no.")
    required = serializers.BooleanField()  # type: ignore[assignment]


class ProjectSerializer(serializers.ModelSerializer):
    questions = serializers.ListField(child=Question(), max_length=20, required=False)

    class Meta:
        model = Project
        fields = ["slug", *SettingsForm.Meta.fields, "questions", "guidelines_version", "created_at"]
        read_only_fields = ["guidelines_version", "created_at"]
        extra_kwargs = {"slug": {"required": False}}

    def validate_questions(self, questions: list[Any]) -> list[Any]:
        if len({question.get("key") for question in questions if len(question) == 4}) < len(questions):
            raise serializers.ValidationError("Each question needs all four fields, and a key of its own.")
        return questions

    def create(self, validated_data: Any) -> Project:
        return projects.create(**validated_data)

    def update(self, instance: Project, validated_data: Any) -> Project:
        if validated_data.pop("slug", instance.slug) != instance.slug:
            raise serializers.ValidationError("A project's slug cannot change.")
        projects.change(instance, **validated_data)
        return instance


class Projects(generics.ListCreateAPIView):
    """Your projects. Creating one takes an admin of the whole site."""

    serializer_class = ProjectSerializer
    queryset = Project.objects.none()

    def get_queryset(self) -> QuerySet[Project]:
        return projects_of(self.request.user)

    def create(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        if not getattr(request.user, "is_site_admin", False):
            raise PermissionDenied("Only an admin of the whole site can create a project.")
        return super().create(request, *args, **kwargs)


class Settings(ProjectView, generics.RetrieveUpdateAPIView):
    """A project's settings."""

    roles = {"GET": Role.RESEARCHER, "PATCH": Role.ADMIN}
    http_method_names = ["get", "patch"]
    serializer_class = ProjectSerializer

    def get_object(self) -> Project:
        return self.project


class FiguresSerializer(serializers.Serializer):
    data = serializers.DictField(allow_null=True, help_text="Null until a large project's first job is done.")  # type: ignore[assignment]
    computed_at = serializers.DateTimeField(allow_null=True, help_text="Null if just now.")
    refreshing = serializers.BooleanField()


class Stats(ProjectView):
    """Counts by split and source, and how far labeling is."""

    roles = {"GET": Role.RESEARCHER}
    serializer_class = FiguresSerializer
    figures = "summary"

    def get(self, request: Request, slug: str) -> Response:
        return Response(vars(figures.get(self.project, self.figures)))


class Quality(Stats):
    """Agreement and bias, overall and per labeler."""

    figures = "quality"


class GuidelinesSerializer(serializers.ModelSerializer):
    class Meta:
        model = Guidelines
        fields = ["version", "text", "created_at"]
        read_only_fields = ["version", "created_at"]
        extra_kwargs = {"text": {"max_length": 100_000, "required": True}}


class GuidelinesList(ProjectView, generics.ListAPIView):
    """The versions of the guidelines, newest first. Posting a changed text makes a new one."""

    roles = {"GET": Role.LABELER, "POST": Role.ADMIN}
    serializer_class = GuidelinesSerializer
    queryset = Guidelines.objects.all()

    @extend_schema(responses={204: None})
    def post(self, request: Request, slug: str) -> Response:
        projects.set_guidelines(self.project, self.given()["text"])
        return Response(status=204)


class WebhookSerializer(serializers.ModelSerializer):
    url = serializers.CharField(max_length=2000)

    class Meta:
        model = Webhook
        fields = ["id", "url", "tried_at", "problem"]
        read_only_fields = ["tried_at", "problem"]


class NewWebhookSerializer(WebhookSerializer):
    class Meta(WebhookSerializer.Meta):
        fields = [*WebhookSerializer.Meta.fields, "secret"]


class Webhooks(ProjectView, generics.ListAPIView):
    """Addresses that are told of finished jobs and a finished project. The secret is given once."""

    roles = {"GET": Role.ADMIN, "POST": Role.ADMIN}
    serializer_class = WebhookSerializer
    queryset = Webhook.objects.all()

    @extend_schema(responses={201: NewWebhookSerializer})
    def post(self, request: Request, slug: str) -> Response:
        added = webhooks.add(self.project, self.given()["url"], request.user)
        return Response(NewWebhookSerializer(added).data, status=201)


class DeleteWebhook(ProjectView, generics.DestroyAPIView):
    """Stop sending to an address."""

    roles = {"DELETE": Role.ADMIN}
    serializer_class = WebhookSerializer
    queryset = Webhook.objects.all()
