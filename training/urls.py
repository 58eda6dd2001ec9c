from django.urls import include, path

from training.views import assist, evaluations, launch, rounds, runs

in_project = [
    path("runs/", runs.runs, name="runs"),
    path("runs/new/<slug:method>/", launch.launch, name="launch"),
    path("runs/new/<slug:method>/forecast/", launch.forecast, name="forecast"),
    path("runs/compare/", runs.compare, name="compare"),
    path("runs/<int:run>/", runs.run, name="run"),
    path("runs/<int:run>/checkpoint/", runs.download, name="checkpoint"),
    path("runs/<int:run>/send/", runs.send_samples, name="send_samples"),
    path("evaluations/", evaluations.evaluation_list, name="evaluations"),
    path("evaluations/<int:pk>/", evaluations.evaluation, name="evaluation"),
    path("assist/", assist.assist, name="assist"),
    path("assist/<slug:kind>/", assist.assist, name="assist_with"),
    path("rounds/", rounds.standing, name="standing"),
    path("rounds/new/", rounds.new_round, name="new_round"),
    path("rounds/new/forecast/", rounds.forecast, name="round_forecast"),
    path("rounds/<int:pk>/resume/", rounds.resume_round, name="resume_round"),
]

urlpatterns = [path("projects/<slug:slug>/", include(in_project))]
