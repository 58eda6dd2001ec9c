"""Guards for what belongs to the whole site and to no project."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from rest_framework.permissions import BasePermission


class IsSiteAdmin(BasePermission):
    message = "This takes an admin of the whole site."

    def has_permission(self, request: Any, view: Any) -> bool:
        return request.user.is_authenticated and request.user.is_site_admin


def site_admin_required(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @login_required
    @wraps(view)
    def guarded(request: Any, **arguments: Any) -> HttpResponse:
        if not request.user.is_site_admin:
            raise PermissionDenied(IsSiteAdmin.message)
        return view(request, **arguments)

    return guarded
