from collections.abc import Callable
from typing import Any

from django import forms
from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import exceptions, generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from labeling.access import corpus_scopes, project_for
from labeling.models import Project
from rankloop.accounts.models import Role
from rankloop.errors import Refused
from retrieval import corpora

PARAMETER_TYPES = {forms.BooleanField: bool, forms.FloatField: float}


class ProjectView(generics.GenericAPIView):
    """Finds the project by its slug or by an assignment, and checks the role that the method takes."""

    roles: dict[str, Role]
    within = "project"  # the lookup from the queryset's model to its project
    project: Project
    role: int
    username: str

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        # HEAD runs the code of GET, and its length tells what a search has found.
        if not (needed := self.roles.get("GET" if request.method == "HEAD" else str(request.method))):
            raise exceptions.MethodNotAllowed(str(request.method))
        kwargs.pop("pk", None)
        self.project, self.role = project_for(request.user, needed, **kwargs)
        self.username = request.user.get_username()

    def get_queryset(self) -> QuerySet[Any]:
        everything = super().get_queryset()
        if getattr(self, "swagger_fake_view", False):
            return everything.none()
        return everything.filter(**{self.within: self.project.slug if self.within == "scope" else self.project})

    @property
    def body(self) -> dict[str, Any]:
        return dict(self.request.data)

    def given(self) -> dict[str, Any]:
        """The request's body, checked by the view's serializer."""
        serializer = self.get_serializer(data=self.request.data)
        serializer.is_valid(raise_exception=True)
        return dict(serializer.validated_data)

    def with_corpus(self) -> dict[str, Any]:
        """The same, with the corpus in place of its name."""
        given, scopes = self.given(), corpus_scopes(self.request.user, self.project)
        return given | {"corpus": corpora.find(given["corpus"], scopes) if given["corpus"] else None}

    def query(self, form: type[forms.Form]) -> dict[str, Any]:
        """The request's query, checked by the form that the page has for it."""
        bound = form(self.request.query_params)
        for name, problems in bound.errors.items():
            raise Refused(f"{name}: {problems[0]}")
        return bound.cleaned_data


def parameters(form: type[forms.Form]) -> list[OpenApiParameter]:
    return [
        OpenApiParameter(
            name,
            PARAMETER_TYPES.get(type(field), str),
            enum=[value for value, _ in getattr(field, "choices", []) if value] or None,
            description=f"{field.label or ''}. {field.help_text}".strip(". "),
        )
        for name, field in form.base_fields.items()
        if not field.widget.is_hidden
    ]


class Said(serializers.Serializer):
    detail = serializers.CharField()


class Decision(serializers.Serializer):
    action = serializers.CharField()
    ranks = serializers.ListField(child=serializers.IntegerField(), default=list, help_text="In the task's own order.")


class DecisionView(ProjectView):
    roles = {"POST": Role.ADMIN}
    serializer_class = Decision
    decide: Callable[..., str]

    @extend_schema(responses=Said)
    def post(self, request: Request, slug: str, pk: int) -> Response:
        return Response({"detail": self.decide(self.get_object(), **self.given())})
