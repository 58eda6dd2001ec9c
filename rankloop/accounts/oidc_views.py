from allauth.account.utils import get_next_redirect_url
from allauth.socialaccount.models import SocialAccount
from django.conf import settings
from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from rankloop.pages import done


@never_cache
@require_POST
def start(request: HttpRequest) -> HttpResponse:
    """A page that moves on by itself, since the policy's form-action stops a redirect to another host."""
    if not settings.OIDC:
        raise Http404
    from rankloop.accounts import oidc

    answer = oidc.start(request, get_next_redirect_url(request))
    if (address := answer["Location"]).startswith("/"):
        return answer
    page = render(request, "account/oidc_leaving.html", {"address": address})
    page["Refresh"] = f"0; url={address}"
    return page


@never_cache
@require_GET
def callback(request: HttpRequest) -> HttpResponse:
    if not settings.OIDC:
        raise Http404
    from rankloop.accounts import oidc

    return oidc.finish(request)


@require_POST
@login_required
def disconnect(request: HttpRequest) -> HttpResponse:
    SocialAccount.objects.filter(user=request.user).delete()
    return done(request, "The account is disconnected.", "account")
