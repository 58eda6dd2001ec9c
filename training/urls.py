from django.urls import path

from training import views

urlpatterns = [
    path("projects/<slug:slug>/runs/", views.runs, name="runs"),
    path("projects/<slug:slug>/runs/new/<slug:method>/", views.launch, name="launch"),
    path("projects/<slug:slug>/runs/<int:run>/", views.run, name="run"),
    path("projects/<slug:slug>/runs/new/<slug:method>/forecast/", views.forecast, name="forecast"),
    path("projects/<slug:slug>/runs/compare/", views.compare, name="compare"),
    path("projects/<slug:slug>/runs/<int:run>/checkpoint/", views.download, name="checkpoint"),
]
