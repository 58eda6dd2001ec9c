from typing import Any

from django.conf import settings
from django.http import HttpRequest


def ways_in(request: HttpRequest) -> dict[str, Any]:
    """For templates: what is set up beside passwords and links."""
    return {"oidc_name": settings.OIDC and settings.OIDC["name"], "sends_mail": bool(settings.MAIL)}
