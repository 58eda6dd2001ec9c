from typing import Any

from django.db.models import QuerySet
from django.urls import path
from rest_framework import generics, serializers

from rankloop.accounts.models import Token


class TokenSerializer(serializers.ModelSerializer):
    class Meta:
        model = Token
        fields = ["id", "name", "created_at"]
        read_only_fields = ["created_at"]


class NewTokenSerializer(TokenSerializer):
    token = serializers.CharField(read_only=True)

    class Meta(TokenSerializer.Meta):
        fields = [*TokenSerializer.Meta.fields, "token"]

    def create(self, validated_data: Any) -> Token:
        token, vars(token)["token"] = Token.issue(user=self.context["request"].user, **validated_data)
        return token


class Own(generics.GenericAPIView):
    serializer_class = TokenSerializer
    queryset = Token.objects.none()

    def get_queryset(self) -> QuerySet[Token]:
        return Token.objects.filter(user=self.request.user.pk)


class Tokens(Own, generics.ListCreateAPIView):
    """Your API tokens. A new one's value is given once."""

    def get_serializer_class(self) -> Any:
        return NewTokenSerializer if self.request.method == "POST" else TokenSerializer


class Revoke(Own, generics.DestroyAPIView):
    """Revoke one of your tokens."""


urlpatterns = [path("tokens/", Tokens.as_view()), path("tokens/<int:pk>/", Revoke.as_view())]
