from django.urls import include, path

urlpatterns = [
    path("api/v1/", include("labeling.api.urls")),
    path("api/v1/", include("training.api")),
    path("", include("labeling.urls")),
    path("", include("training.urls")),
    path("", include("rankloop.accounts.urls")),
]
