"""The pages that take a mail server: password reset, and one's email address."""

from allauth.core import ratelimit
from django import forms
from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.forms import SetPasswordForm
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from rankloop.accounts import mail, services
from rankloop.accounts.models import MailLink
from rankloop.accounts.views import needs_password, signed_in
from rankloop.errors import Refused
from rankloop.pages import done, posted, refusals_on, refusals_shown


class AddressForm(forms.Form):
    email = forms.EmailField(label="Email address", widget=forms.EmailInput({"autocomplete": "email"}))
    password = forms.CharField(
        label="Your password", strip=False, widget=forms.PasswordInput({"autocomplete": "current-password"})
    )

    def __init__(self, request: HttpRequest, with_password: bool) -> None:
        if not settings.MAIL:
            raise Http404
        super().__init__(posted(request))
        if not with_password:
            del self.fields["password"]


def reset_password(request: HttpRequest) -> HttpResponse:
    form, sent = AddressForm(request, with_password=False), False
    if form.is_valid():
        address = form.cleaned_data["email"]
        if too_many := ratelimit.consume_or_429(request, action="reset_password", key=address.lower()):
            return too_many
        with refusals_on(form):
            mail.offer_reset(address)
            sent = True
    return render(request, "account/reset_password.html", {"form": form, "sent": sent})


@never_cache
def new_password(request: HttpRequest, secret: str) -> HttpResponse:
    link = MailLink.valid(secret).filter(purpose=MailLink.Purpose.RESET).first()
    if link and not (form := SetPasswordForm(link.user, posted(request))).is_valid():
        return render(request, "account/password.html", {"form": form, "owner": link.user})
    with transaction.atomic():
        if not link or not link.use():
            return render(request, "account/mail_link_gone.html", status=410)
        services.save_password(form.save(commit=False))
    auth.login(request, link.user)
    return done(request, "Your password is set, and you are signed out everywhere else.", "account")


@login_required
def email(request: HttpRequest) -> HttpResponse:
    """Whoever sets the address can reset the password, so it takes the password."""
    user, form = signed_in(request), AddressForm(request, needs_password(request))
    if form.is_valid():
        if too_many := ratelimit.consume_or_429(request, action="manage_email"):
            return too_many
        with refusals_on(form):
            if "password" in form.fields and not user.check_password(form.cleaned_data["password"]):
                raise Refused("That is not your password.")
            mail.ask_to_confirm(user, form.cleaned_data["email"])
            return done(request, "Open the link in the mail that was sent, within an hour.", "account")
    return render(request, "account/email.html", {"form": form})


@never_cache
@login_required
def confirm_email(request: HttpRequest, secret: str) -> HttpResponse:
    """Only for the user who asked, or a stranger's click would give away their address, and so their sign-ins."""
    link = MailLink.valid(secret).filter(purpose=MailLink.Purpose.CONFIRM, user=signed_in(request)).first()
    if not link:
        return render(request, "account/mail_link_gone.html", status=410)
    if request.method != "POST":
        return render(request, "account/confirm_email.html", {"link": link})
    with refusals_shown(request):
        mail.set_address(link.user, link.address)
        messages.success(request, "Your email address is set.")
    return redirect("account")
