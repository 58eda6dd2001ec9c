from typing import cast

from allauth.core import ratelimit
from django.contrib import auth
from django.contrib.auth.decorators import login_required
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from rankloop.accounts import services
from rankloop.accounts.models import SignInLink, Token, User
from rankloop.pages import done, posted
from rankloop.text.clean import clean_text

BY_LINK = "signed_in_by_link"


def signed_in(request: HttpRequest) -> User:
    return cast(User, request.user)


@never_cache
def sign_in_link(request: HttpRequest, secret: str) -> HttpResponse:
    """Only a POST uses the link up, so a chat program that fetches a preview of it does not."""
    if request.method == "POST" and (user := services.redeem(secret)):
        auth.login(request, user)
        request.session[BY_LINK] = True
        return redirect("home")
    link = SignInLink.valid(secret).first()
    return render(request, "account/link.html", {"link": link}, status=200 if link else 410)


@never_cache
@login_required
def account(request: HttpRequest) -> HttpResponse:
    user, secret = signed_in(request), None
    if request.method == "POST":
        _, secret = Token.issue(user=user, name=clean_text(request.POST.get("name", "")).strip()[:100] or "Unnamed")
    return render(request, "account/account.html", {"tokens": user.tokens.order_by("-id"), "secret": secret})


def needs_password(request: HttpRequest) -> bool:
    """A sign-in link is also the way back in after a forgotten password, so the old one is not asked for then."""
    return signed_in(request).has_usable_password() and not request.session.get(BY_LINK)


@login_required
def password(request: HttpRequest) -> HttpResponse:
    user, needs_old = signed_in(request), needs_password(request)
    if needs_old and (too_many := ratelimit.consume_or_429(request, action="change_password")):
        return too_many
    form = (PasswordChangeForm if needs_old else SetPasswordForm)(user, posted(request))
    if form.is_valid():
        services.save_password(form.save(commit=False))
        auth.update_session_auth_hash(request, user)
        request.session.pop(BY_LINK, None)
        return done(request, "Your password is set.", "account")
    return render(request, "account/password.html", {"form": form})


@require_POST
@login_required
def revoke_token(request: HttpRequest, token: int) -> HttpResponse:
    signed_in(request).tokens.filter(pk=token).delete()
    return done(request, "The token is revoked.", "account")
