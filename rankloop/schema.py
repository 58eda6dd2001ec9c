"""The API's OpenAPI schema, and the page that shows it."""

from typing import Any, cast

from csp.decorators import csp_update
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from drf_spectacular.authentication import TokenScheme
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from rankloop.ml.options import Options


class Error(serializers.Serializer):
    detail = serializers.CharField()


class Token(TokenScheme):
    target_class = "rankloop.accounts.authentication.TokenAuthentication"
    priority = 1


def settings_field(*kinds: type[Options]) -> serializers.DictField:
    """An object whose keys are the fields of these settings, which check the values themselves."""
    types = {int: "integer", float: "number", bool: "boolean", str: "string"}
    described = {
        field.name: {"type": types[cast(type, field.type)], "description": field.metadata["doc"]}
        for kind in kinds
        for field in kind.described()
    }
    documented: Any = extend_schema_field({"type": "object", "properties": described})
    return documented(type("Settings", (serializers.DictField,), {}))(default=dict)


class Schema(AutoSchema):
    """Adds to each operation the role that it takes and the errors that any may give."""

    def get_tags(self) -> list[str]:
        return [type(self.view).__module__.removesuffix(".api").rpartition(".")[2]]

    def get_operation(self, *arguments: Any, **more: Any) -> Any:
        if operation := super().get_operation(*arguments, **more):
            if role := getattr(self.view, "roles", {}).get(self.method):
                operation["description"] = f"{operation.get('description', '')}\n\nRole: {role.label.lower()}.".strip()
            error = {"application/json": {"schema": self.resolve_serializer(Error(), "response").ref}}
            operation["responses"]["4XX"] = {"description": "Refused; 429 has a Retry-After header.", "content": error}
        return operation


@login_required
@csp_update({"style-src": ["'self'", "'unsafe-inline'"], "img-src": ["'self'", "data:"]})  # Swagger UI needs both
def docs(request: HttpRequest) -> HttpResponse:
    return render(request, "api_docs.html")
