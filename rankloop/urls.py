from django.urls import URLPattern, URLResolver, include, path
from drf_spectacular.views import SpectacularJSONAPIView

from rankloop import api, schema

api_routes: list[URLPattern | URLResolver] = [
    path("", include("labeling.api.urls")),
    path("", include("training.api")),
    path("", include("training.loop_api")),
    path("", include("rankloop.accounts.api")),
    path("", include("rankloop.operations.api")),
    path("schema/", SpectacularJSONAPIView.as_view(), name="api_schema"),
    path("docs/", schema.docs, name="api_docs"),
    path("<path:rest>", api.not_found),
]

urlpatterns = [
    # These two have a page and an API route each, and come before the API's answer to unknown routes.
    path("", include("labeling.audit")),
    path("", include("rankloop.audit.views")),
    path("api/v1/", include(api_routes)),
    path("", include("labeling.urls")),
    path("", include("training.urls")),
    path("", include("rankloop.accounts.urls")),
    path("", include("rankloop.operations.urls")),
]
handler400 = "rankloop.operations.outages.bad_request"
handler500 = "rankloop.operations.outages.server_error"
