"""The services check these bodies themselves, for the page as well; the serializers describe them."""

from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from labeling.api.base import ProjectView
from labeling.api.projects import Question
from labeling.models import Assignment, Task
from labeling.work import leases, showing, submitting
from rankloop.accounts.models import Role
from rankloop.errors import Refused


class ShownCandidate(serializers.Serializer):
    id = serializers.CharField(help_text="Holds for this assignment only.")
    text = serializers.CharField()
    cut_off = serializers.BooleanField()


class ShownPassage(serializers.Serializer):
    number = serializers.IntegerField(help_text="What a citation such as [1] points to.")
    origin = serializers.CharField(allow_blank=True)
    text = serializers.CharField()


class Shown(serializers.Serializer):
    assignment = serializers.IntegerField()
    prompt = serializers.ListField(child=serializers.DictField(child=serializers.CharField()))
    evidence = ShownPassage(many=True)
    candidates = ShownCandidate(many=True)
    questions = Question(many=True)
    draft = serializers.DictField(allow_null=True)


class Ranks(serializers.Serializer):
    ranks = serializers.DictField(child=serializers.IntegerField(min_value=1), help_text="By candidate id; 1 is best.")
    ratings = serializers.DictField(
        child=serializers.DictField(), required=False, help_text="By candidate id, then question."
    )
    all_bad = serializers.BooleanField(required=False)
    comment = serializers.CharField(required=False)
    seconds = serializers.FloatField(required=False, min_value=0)


class Answer(serializers.Serializer):
    text = serializers.CharField()
    seconds = serializers.FloatField(required=False, min_value=0)


class StoredRanking(serializers.Serializer):
    ranking_id = serializers.CharField()


class StoredDemonstration(serializers.Serializer):
    demonstration_id = serializers.CharField()


class DraftBody(serializers.Serializer):
    draft = serializers.DictField(required=False, write_only=True)
    held = serializers.BooleanField(read_only=True)


class SkipBody(serializers.Serializer):
    reason = serializers.CharField()
    report = serializers.BooleanField(required=False)


class Labeling(ProjectView):
    roles = {"POST": Role.LABELER}

    def show(self, assignment: Assignment) -> Response:
        questions = showing.questions(self.project, assignment.task)
        return Response(showing.shown(assignment) | {"questions": questions, "draft": assignment.draft})


class Next(Labeling):
    """Lease a task, or get your unfinished one again. 204 if none is waiting."""

    @extend_schema(
        request=None, responses={200: Shown, 204: None}, parameters=[OpenApiParameter("kind", enum=Task.Kind.values)]
    )
    def post(self, request: Request, slug: str) -> Response:
        if (kind := request.query_params.get("kind", "rank")) not in ("rank", "write"):
            raise Refused("kind must be rank or write.")
        assignment = leases.lease(self.project, self.username, self.role, kind)
        return self.show(assignment) if assignment else Response(status=204)


class SubmitRanking(Labeling):
    """201 if it is stored, superseding any earlier one; 200 if it repeats the current one."""

    @extend_schema(request=Ranks, responses={200: StoredRanking, 201: StoredRanking})
    def post(self, request: Request, assignment: int) -> Response:
        ranking, new = submitting.submit_ranking(self.project, self.username, self.role, assignment, self.body)
        return Response({"ranking_id": f"rl_{ranking.uid}"}, status=201 if new else 200)


class SubmitDemonstration(Labeling):
    """As for a ranking, for a task of kind `write`."""

    @extend_schema(request=Answer, responses={200: StoredDemonstration, 201: StoredDemonstration})
    def post(self, request: Request, assignment: int) -> Response:
        demonstration, new = submitting.submit_demonstration(self.project, self.username, assignment, self.body)
        return Response({"demonstration_id": f"rl_{demonstration.uid}"}, status=201 if new else 200)


class Draft(Labeling):
    """Renew the lease, and keep a draft if one is given."""

    serializer_class = DraftBody

    def post(self, request: Request, assignment: int) -> Response:
        return Response(
            {"held": submitting.save_draft(self.project, self.username, assignment, self.body.get("draft"))}
        )


class Skip(Labeling):
    """Leave the task to others, and report its prompt if you like."""

    @extend_schema(request=SkipBody, responses={204: None})
    def post(self, request: Request, assignment: int) -> Response:
        submitting.skip(self.project, self.username, assignment, self.body)
        return Response(status=204)


class Undo(Labeling):
    """Take a submit back; the task is yours again."""

    @extend_schema(request=None, responses=Shown)
    def post(self, request: Request, assignment: int) -> Response:
        return self.show(submitting.undo(self.project, self.username, assignment))


class Submitted(serializers.ModelSerializer):
    kind = serializers.CharField(source="task.kind")

    class Meta:
        model = Assignment
        fields = ["id", "kind", "created_at"]


class History(ProjectView, generics.ListAPIView):
    """The assignments that you have submitted."""

    roles = {"GET": Role.LABELER}
    serializer_class = Submitted
    queryset = Assignment.objects.filter(state=Assignment.State.DONE).select_related("task")
    within = "labeler__project"

    def filter_queryset(self, queryset: Any) -> QuerySet[Any]:
        return queryset.filter(labeler__name=self.username)


class Own(Labeling):
    """One of your assignments, with your draft or your label under `draft`."""

    roles = {"GET": Role.LABELER}

    @extend_schema(responses=Shown)
    def get(self, request: Request, assignment: int) -> Response:
        return self.show(showing.own(self.project, self.username, assignment))
