"""OpenID Connect, by allauth: who may sign in through the provider. Slow to import, so loaded on first use."""

import logging
import pkgutil
from contextlib import suppress
from typing import Any, NoReturn

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialApp, SocialLogin
from allauth.socialaccount.providers import registry
from allauth.socialaccount.providers.base import ProviderException
from allauth.socialaccount.providers.oauth2.views import OAuth2CallbackView
from allauth.socialaccount.providers.openid_connect.provider import OpenIDConnectProvider
from allauth.socialaccount.providers.openid_connect.views import OpenIDConnectOAuth2Adapter
from django.conf import settings
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import urlencode
from requests import RequestException

from rankloop.accounts import mail
from rankloop.accounts.models import User, digest
from rankloop.accounts.services import absolute_url
from rankloop.audit.events import record_request
from rankloop.errors import Refused

logger = logging.getLogger(__name__)
ENDPOINTS = ("issuer", "authorization_endpoint", "token_endpoint", "userinfo_endpoint", "jwks_uri")
UNKNOWN = "No user here belongs to that account. Open your invitation, or sign in another way and connect it."


def _configured() -> dict[str, Any]:
    if not settings.OIDC:
        raise Refused("RANKLOOP_OIDC_ISSUER is not set.")
    return settings.OIDC


class Client(OpenIDConnectOAuth2Adapter):
    def get_callback_url(self, request: HttpRequest | None, app: Any) -> str:
        path = reverse("openid_connect_callback")
        return request.build_absolute_uri(path) if request and not settings.PUBLIC_URL else absolute_url(path)

    @property
    def openid_config(self) -> dict[str, Any]:
        found = super().openid_config
        if missing := [name for name in ENDPOINTS if not str(found.get(name)).startswith(("https://", "http://"))]:
            raise ProviderException(f"The provider's configuration has no {missing[0]}.")
        return found


class Provider(OpenIDConnectProvider):
    oauth2_adapter_class = Client

    def extract_uid(self, data: dict[str, Any]) -> str:
        """With the issuer, since another provider may give the same subject to someone else."""
        claims = data.get("id_token", {})
        if not claims.get("sub") or claims["sub"] != data["userinfo"].get("sub"):
            raise ProviderException("The ID token is missing, or is not of the same person as the user info.")
        return digest(f"{claims['iss']} {claims['sub']}")

    def _on_login_processed(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        """allauth would keep the ID token in the session, for signing out at the provider, which is not offered."""


registry.register(Provider)


def _turn_back(request: HttpRequest, sentence: str, next_url: str | None) -> HttpResponse:
    messages.error(request, sentence)
    if request.user.is_authenticated:
        return redirect("account")
    return redirect(reverse("account_login") + (f"?{urlencode({'next': next_url})}" if next_url else ""))


def failed(request: HttpRequest, cause: object, next_url: str | None = None) -> HttpResponse:
    logger.warning("Single sign-on failed: %r", cause)
    return _turn_back(request, f"Signing in with {_configured()['name']} did not succeed; try again.", next_url)


def _verified_address(login: SocialLogin) -> str:
    """From the claims themselves: allauth has folded the case of its copy, which makes some other letters ASCII."""
    claims = login.account.extra_data["userinfo"]
    with suppress(Refused):
        return mail.normalised(str(claims.get("email"))) if claims.get("email_verified") in (True, "true") else ""
    return ""


def _invited(request: HttpRequest, login: SocialLogin, address: str) -> User:
    wished = login.user.username or login.user.email.partition("@")[0]
    if not (joined := pkgutil.resolve_name(settings.OIDC_SIGN_UP)(login.state.get("next", ""), wished)):
        raise Refused(UNKNOWN)
    user, project = joined
    with suppress(Refused):
        mail.set_address(user, address)
    user.refresh_from_db()
    record_request(request, "joined by invitation", user, project=project)
    login.state["next"] = reverse("home")
    return user


@transaction.atomic
def _connect(request: HttpRequest, login: SocialLogin) -> None:
    """Find a user for an account that is new here. A name never decides, nor an address that is not verified."""
    user: Any = request.user
    if login.state.get("process") != "connect":
        address = _verified_address(login)
        user = (address and User.objects.filter(email=address).first()) or _invited(request, login, address)
    # An address can pass to another person; the account that is connected stays the only one.
    if not user.is_active or user.is_connected:
        raise Refused("That user is switched off, or is connected to another account.")
    login.connect(request, user)
    record_request(request, "connected single sign-on", user)


class Adapter(DefaultSocialAccountAdapter):
    def list_apps(self, request: HttpRequest, provider: Any = None, client_id: Any = None) -> list[SocialApp]:
        return [SocialApp(provider=Provider.id, **_configured())]

    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        connecting = sociallogin.state.get("process") == "connect"
        try:
            if not sociallogin.is_existing:
                _connect(request, sociallogin)
            elif connecting and sociallogin.user != request.user:
                raise Refused("That account is connected to another user.")
        except Refused as error:
            raise ImmediateHttpResponse(_turn_back(request, str(error), sociallogin.state.get("next"))) from None
        if connecting:
            messages.success(request, f"You can now sign in with {_configured()['name']}.")
            raise ImmediateHttpResponse(redirect("account"))

    def on_authentication_error(self, request: HttpRequest, provider: Any, **about: Any) -> NoReturn:
        cause = about["exception"] or request.GET.get("error", "its state is unknown or too old")[:100]
        raise ImmediateHttpResponse(failed(request, cause, about["extra_context"].get("state", {}).get("next")))


def _client(request: HttpRequest | None) -> Client:
    return Client(request, _configured()["provider_id"])


def start(request: HttpRequest, next_url: str | None) -> HttpResponse:
    """A redirect to the provider, or back if it cannot be reached. A user who is signed in connects an account."""
    try:
        process = "connect" if request.user.is_authenticated else "login"
        return _client(request).get_provider().redirect(request, process, next_url)
    except (RequestException, ProviderException) as error:
        return failed(request, error, next_url)


def finish(request: HttpRequest) -> HttpResponse:
    try:
        return OAuth2CallbackView.adapter_view(_client(request))(request)
    except (RequestException, ProviderException) as error:  # in discovery, which allauth does not guard
        return failed(request, error)


def check() -> str:
    client = _client(None)
    return f"{client.openid_config['issuer']} answers; it must allow {client.get_callback_url(None, None)}"
