"""Email addresses, and password reset. An address is stored only once it is known to be its user's."""

import logging
import threading
from datetime import timedelta

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.mail import send_mail
from django.core.validators import validate_email
from django.db import IntegrityError, connection, transaction
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone

from rankloop.accounts.models import MailLink, User
from rankloop.accounts.services import absolute_url
from rankloop.errors import Refused

logger = logging.getLogger(__name__)
LIFETIME = timedelta(hours=1)
SUBJECTS = {MailLink.Purpose.RESET: "Reset your Rankloop password", MailLink.Purpose.CONFIRM: "Confirm your address"}


def normalised(address: str) -> str:
    """ASCII only: beyond it, addresses that differ can be equal once their case is folded."""
    try:
        validate_email(address)
    except ValidationError:
        address = ""
    if not address or not address.isascii() or len(address) > 254:
        raise Refused("That is not an email address in plain ASCII.")
    return address.lower()


def set_address(user: User, address: str) -> None:
    """An empty one removes it. Links that went to the old one end."""
    user.email = address and normalised(address)
    try:
        with transaction.atomic():
            user.save(update_fields=["email"])
            MailLink.objects.filter(user=user).delete()
    except IntegrityError:
        raise Refused("Another user has that email address.") from None


def _send(user: User, address: str, purpose: MailLink.Purpose) -> None:
    _, secret = MailLink.issue(user=user, address=address, purpose=purpose, expires_at=timezone.now() + LIFETIME)
    context = {"user": user, "link": absolute_url(reverse(purpose.value, args=[secret]))}
    send_mail(SUBJECTS[purpose], render_to_string(f"account/{purpose.value}.txt", context), None, [address])


def ask_to_confirm(user: User, address: str) -> None:
    try:
        _send(user, normalised(address), MailLink.Purpose.CONFIRM)
    except OSError as error:
        logger.error("Mail cannot be sent: %s", error)
        raise Refused("The mail could not be sent; the server's log says why.") from None


def _offer_reset(address: str) -> None:
    try:
        user = User.objects.filter(email=address, is_active=True).first()
        # Whoever signs in only through the provider must not get round its second factor by mail.
        if user and (user.has_usable_password() or not (settings.OIDC and user.is_connected)):
            _send(user, address, MailLink.Purpose.RESET)
    except Exception as error:  # nobody waits for this thread
        logger.error("A password reset cannot be sent: %s", error)
    finally:
        connection.close()


def offer_reset(address: str) -> None:
    """In the background, so that not even the time of the answer tells whether the address is known."""
    threading.Thread(target=_offer_reset, args=[normalised(address)], name="password reset", daemon=True).start()
