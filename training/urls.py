from django.urls import path

from training import loop_views, views

urlpatterns = [
    path("projects/<slug:slug>/runs/", views.runs, name="runs"),
    path("projects/<slug:slug>/runs/new/<slug:method>/", views.launch, name="launch"),
    path("projects/<slug:slug>/runs/<int:run>/", views.run, name="run"),
    path("projects/<slug:slug>/runs/new/<slug:method>/forecast/", views.forecast, name="forecast"),
    path("projects/<slug:slug>/runs/compare/", views.compare, name="compare"),
    path("projects/<slug:slug>/runs/<int:run>/checkpoint/", views.download, name="checkpoint"),
    path("projects/<slug:slug>/runs/<int:run>/send/", views.send_samples, name="send_samples"),
    path("projects/<slug:slug>/evaluations/", loop_views.evaluation_list, name="evaluations"),
    path("projects/<slug:slug>/evaluations/<int:pk>/", loop_views.evaluation, name="evaluation"),
    path("projects/<slug:slug>/assist/", loop_views.assist, name="assist"),
    path("projects/<slug:slug>/assist/<slug:kind>/", loop_views.assist, name="assist_with"),
    path("projects/<slug:slug>/rounds/", loop_views.standing, name="standing"),
    path("projects/<slug:slug>/rounds/new/", loop_views.new_round, name="new_round"),
    path("projects/<slug:slug>/rounds/<int:pk>/resume/", loop_views.resume_round, name="resume_round"),
]
