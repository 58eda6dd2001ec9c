from typing import Any

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from labeling import browsing, decisions, screening
from labeling.api.base import DecisionView, ProjectView, parameters
from labeling.forms import PromptFilter, RankingFilter, TaskFilter
from labeling.models import Candidate, Demonstration, Prompt, Ranking, Task
from labeling.work import prompts
from rankloop.accounts.models import Role


class PromptSerializer(serializers.ModelSerializer):
    class Meta:
        model = Prompt
        fields = [
            "id",
            "messages",
            "evidence",
            "user_id",
            "source",
            "split",
            "held_back",
            "duplicate_of",
            "report",
            "sensitive",
            "in_review",
        ]


class CandidateSerializer(serializers.ModelSerializer):
    class Meta:
        model = Candidate
        exclude = ["prompt"]


class DemonstrationSerializer(serializers.ModelSerializer):
    labeler = serializers.CharField(source="labeler.name")

    class Meta:
        model = Demonstration
        fields = ["id", "labeler", "text", "status", "seconds", "created_at"]


class TaskSerializer(serializers.ModelSerializer):
    gold = serializers.BooleanField(help_text="Its answer is shown on the admin's page only.")

    class Meta:
        model = Task
        fields = ["id", "prompt", "kind", "candidate_ids", "queued", "wanted", "done", "gold", "disagreement"]

    def to_representation(self, instance: Task) -> dict[str, Any]:
        instance.gold = instance.gold is not None
        return super().to_representation(instance)


class WholePromptSerializer(PromptSerializer):
    candidates = CandidateSerializer(many=True)
    tasks = TaskSerializer(many=True)
    demonstrations = DemonstrationSerializer(many=True)

    class Meta(PromptSerializer.Meta):
        fields = [*PromptSerializer.Meta.fields, "extra", "candidates", "tasks", "demonstrations"]


class RankingSerializer(serializers.ModelSerializer):
    labeler = serializers.CharField(source="labeler.name")
    prompt = serializers.IntegerField(source="task.prompt_id")
    candidate_ids = serializers.ListField(source="task.candidate_ids", child=serializers.IntegerField())

    class Meta:
        model = Ranking
        exclude = ["project", "uid", "assignment"]


class NewPrompt(serializers.Serializer):
    prompt = serializers.CharField()


class Written(serializers.Serializer):
    held_back = serializers.CharField(allow_blank=True)


@extend_schema_view(get=extend_schema(parameters=parameters(PromptFilter)))
class Prompts(ProjectView, generics.ListAPIView):
    """Search the prompts, or write one as a labeler."""

    roles = {"GET": Role.RESEARCHER, "POST": Role.LABELER}
    serializer_class = PromptSerializer
    queryset = Prompt.objects.all()

    def filter_queryset(self, queryset: Any) -> QuerySet[Any]:
        return browsing.matching_prompts(self.project, self.query(PromptFilter))

    @extend_schema(request=NewPrompt, responses={201: Written})
    def post(self, request: Request, slug: str) -> Response:
        return Response(
            {"held_back": prompts.write_prompt(self.project, self.username, self.body).held_back}, status=201
        )


class PromptDetail(ProjectView, generics.RetrieveAPIView):
    """A prompt with its candidates, tasks and demonstrations."""

    roles = {"GET": Role.RESEARCHER}
    serializer_class = WholePromptSerializer
    queryset = Prompt.objects.prefetch_related("demonstrations__labeler")


class Release(serializers.Serializer):
    prompts = serializers.ListField(child=serializers.IntegerField(min_value=1, max_value=2**62), write_only=True)
    released = serializers.IntegerField(read_only=True)


class ReleasePrompts(ProjectView):
    """Queue held-back prompts for labeling."""

    roles = {"POST": Role.ADMIN}
    serializer_class = Release

    def post(self, request: Request, slug: str) -> Response:
        return Response({"released": screening.release(self.project, self.given()["prompts"])})


@extend_schema_view(get=extend_schema(parameters=parameters(RankingFilter)))
class Rankings(ProjectView, generics.ListAPIView):
    """Search the rankings. `ranks`, `ratings` and `shown` follow `candidate_ids`."""

    roles = {"GET": Role.RESEARCHER}
    serializer_class = RankingSerializer
    queryset = Ranking.objects.all()

    def filter_queryset(self, queryset: Any) -> QuerySet[Any]:
        return browsing.matching_rankings(self.project, self.query(RankingFilter)).select_related("labeler", "task")


@extend_schema_view(get=extend_schema(parameters=parameters(TaskFilter)))
class Tasks(ProjectView, generics.ListAPIView):
    """`state=disputed` is the review queue."""

    roles = {"GET": Role.RESEARCHER}
    serializer_class = TaskSerializer
    queryset = Task.objects.all()

    def filter_queryset(self, queryset: Any) -> QuerySet[Any]:
        state = self.query(TaskFilter)["state"]
        return queryset.filter(browsing.TASK_STATES[state]) if state else queryset


class DecideTask(DecisionView):
    """The actions are accept, ask, ungold, and with `ranks`, correct and gold."""

    queryset = Task.objects.all()

    def decide(self, task: Task, action: str, ranks: list[int]) -> str:
        return decisions.on_task(task, action, self.username, ranks)


class DecideRanking(DecisionView):
    """The actions are reject and restore."""

    queryset: Any = Ranking.objects.all()

    def decide(self, label: Ranking | Demonstration, action: str, **_: Any) -> str:
        return decisions.on_label(label, action)


class DecideDemonstration(DecideRanking):
    """The actions are reject and restore."""

    queryset = Demonstration.objects.all()
    within = "prompt__project"


class DecidePrompt(DecisionView):
    """For a reported or flagged prompt: uphold keeps it out of labeling and training, dismiss uses it."""

    queryset = Prompt.objects.all()

    def decide(self, prompt: Prompt, action: str, **_: Any) -> str:
        return decisions.on_prompt(prompt, action)
