from django.urls import path
from rest_framework import generics, serializers
from rest_framework.request import Request
from rest_framework.response import Response

from rankloop.accounts.access import IsSiteAdmin
from rankloop.jobs.models import Job, Worker
from rankloop.operations import queues


class QueueSerializer(serializers.Serializer):
    name = serializers.CharField()
    workers = serializers.IntegerField(help_text="That live.")
    running = serializers.IntegerField()
    queued = serializers.IntegerField()
    ready = serializers.IntegerField(help_text="Those of the queued that wait only for a worker.")
    waited = serializers.FloatField(help_text="By the oldest of those, in seconds.")
    problem = serializers.CharField(allow_blank=True)


class WorkerSerializer(serializers.ModelSerializer):
    queues = serializers.ListField(child=serializers.CharField())
    alive = serializers.BooleanField()

    class Meta:
        model = Worker
        fields = ["host", "pid", "devices", "queues", "alive", "started_at", "seen_at"]


class RunningSerializer(serializers.ModelSerializer):
    host = serializers.CharField(allow_blank=True)
    project = serializers.CharField(source="scope", allow_blank=True)

    class Meta:
        model = Job
        fields = ["id", "title", "project", "queue", "host", "done", "total", "started_at"]


class WorkersOverview(serializers.Serializer):
    queues = QueueSerializer(many=True)
    workers = WorkerSerializer(many=True)
    running = RunningSerializer(many=True)


class Workers(generics.GenericAPIView):
    """The queues, the workers and the running jobs. For admins of the whole site."""

    permission_classes = [IsSiteAdmin]
    serializer_class = WorkersOverview

    def get(self, request: Request) -> Response:
        return Response(WorkersOverview(queues.overview()).data)


urlpatterns = [path("workers/", Workers.as_view())]
