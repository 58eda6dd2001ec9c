from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from labeling import decisions, people
from labeling.api.base import DecisionView, ProjectView
from labeling.models import Invitation, Labeler, Membership
from rankloop.accounts.models import Role


class RoleField(serializers.ChoiceField):
    def __init__(self) -> None:
        super().__init__([name.lower() for name in Role.names])

    def to_internal_value(self, data: Any) -> Any:
        return Role[super().to_internal_value(data).upper()]

    def to_representation(self, value: Any) -> str:
        return Role(value).name.lower()


class MemberSerializer(serializers.ModelSerializer):
    name = serializers.CharField(source="user.username", read_only=True)
    role = RoleField()

    class Meta:
        model = Membership
        fields = ["id", "name", "role"]


class Members(ProjectView, generics.ListAPIView):
    """People join by invitation."""

    roles = {"GET": Role.ADMIN}
    serializer_class = MemberSerializer
    queryset = Membership.objects.select_related("user")


class Member(ProjectView):
    """Change a member's role, or remove them. Their labels stay; invitations that would undo it are withdrawn."""

    roles = {"PUT": Role.ADMIN, "DELETE": Role.ADMIN}
    serializer_class = MemberSerializer
    queryset = Membership.objects.all()

    def put(self, request: Request, slug: str, pk: int) -> Response:
        people.change_member(self.get_object(), self.given()["role"], by=request.user)
        return Response(MemberSerializer(self.get_object()).data)

    def delete(self, request: Request, slug: str, pk: int) -> Response:
        people.change_member(self.get_object(), None, by=request.user)
        return Response(status=204)


class InvitationSerializer(serializers.ModelSerializer):
    role = RoleField()
    places = serializers.IntegerField(min_value=1, max_value=1000, default=1)

    class Meta:
        model = Invitation
        fields = ["id", "role", "places", "expires_at"]
        read_only_fields = ["expires_at"]


class Link(serializers.Serializer):
    link = serializers.CharField()


class Invitations(ProjectView, generics.ListAPIView):
    """Links with which people join. A link is given once."""

    roles = {"GET": Role.ADMIN, "POST": Role.ADMIN}
    serializer_class = InvitationSerializer
    queryset = Invitation.objects.filter(places__gt=0)

    @extend_schema(responses={201: Link})
    def post(self, request: Request, slug: str) -> Response:
        return Response({"link": people.invite(self.project, **self.given())}, status=201)


class Withdraw(ProjectView, generics.DestroyAPIView):
    """Withdraw an invitation."""

    roles = {"DELETE": Role.ADMIN}
    serializer_class = InvitationSerializer
    queryset = Invitation.objects.all()


class LabelerSerializer(serializers.ModelSerializer):
    class Meta:
        model = Labeler
        fields = ["id", "name", "paused", "excluded", "gold_done", "gold_score"]


class Labelers(ProjectView, generics.ListAPIView):
    """Members who have labelled, and names from imported files."""

    roles = {"GET": Role.RESEARCHER}
    serializer_class = LabelerSerializer
    queryset = Labeler.objects.all()


class DecideLabeler(DecisionView):
    """The actions are pause, resume, exclude and include."""

    queryset = Labeler.objects.all()

    def decide(self, labeler: Labeler, action: str, **_: Any) -> str:
        return decisions.on_labeler(labeler, action)
