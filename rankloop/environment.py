"""Settings that take more than reading a variable. A value that is unsafe or cannot work is refused at the start."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ

from rankloop import home
from rankloop.errors import Refused

LOOPBACK = ("127.0.0.1", "localhost", "::1")
MAIL_PORTS = {"smtp": 25, "smtp+tls": 587, "smtp+ssl": 465}
# Subprocesses inherit these. The last keeps transformers from asking a service of the Hub to convert old weights.
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_XET_TELEMETRY_ENABLED": "false",
    "DISABLE_SAFETENSORS_CONVERSION": "1",
}


def text(name: str) -> str:
    """As it is: django-environ would take a secret that starts with $ for the name of another variable."""
    return os.environ.get(name, "")


def public_url() -> str:
    url = text("RANKLOOP_URL").rstrip("/")
    if url and not url.startswith(("http://", "https://")):
        raise Refused("RANKLOOP_URL must start with https:// or http://.")
    return url


def secret(name: str, shortest: int) -> str:
    if (value := text(name)) and (len(value) < shortest or len(set(value)) < 5 or value.startswith("django-insecure-")):
        raise Refused(f"{name} is weak; give it {shortest} or more random characters, as `openssl rand -hex 32` does.")
    return value


def secret_key(folder: Path, team: bool) -> str:
    given = secret("RANKLOOP_SECRET_KEY", 50) if team else text("RANKLOOP_SECRET_KEY")
    return given or home.random_value(folder, "secret_key", 50)


def json_logs() -> bool:
    if (chosen := text("RANKLOOP_LOG_FORMAT") or "plain") not in ("plain", "json"):
        raise Refused("RANKLOOP_LOG_FORMAT must be plain or json.")
    return chosen == "json"


def mail() -> dict[str, Any]:
    """Django's EMAIL_ settings; none without a mail server."""
    if not (url := text("RANKLOOP_EMAIL_URL")):
        return {}
    try:
        port = MAIL_PORTS[urlsplit(url).scheme]
        found = environ.Env.email_url_config(url)
    except (KeyError, ValueError):
        found = {}
    if not found.get("EMAIL_HOST"):
        raise Refused("RANKLOOP_EMAIL_URL must be like smtp+tls://user:password@host:587; or use smtp+ssl or smtp.")
    return found | {"EMAIL_PORT": found["EMAIL_PORT"] or port}


def oidc() -> dict[str, Any] | None:
    """The provider, as allauth describes one."""
    issuer, client = text("RANKLOOP_OIDC_ISSUER").rstrip("/"), text("RANKLOOP_OIDC_CLIENT_ID")
    if not issuer and not client:
        return None
    if not issuer or not client:
        raise Refused("OIDC needs both RANKLOOP_OIDC_ISSUER and RANKLOOP_OIDC_CLIENT_ID.")
    # It is TLS that vouches for an ID token which comes straight from the provider.
    if not issuer.startswith("https://") and urlsplit(issuer).hostname not in LOOPBACK:
        raise Refused("RANKLOOP_OIDC_ISSUER must start with https://.")
    return {
        "provider_id": "oidc",
        "name": text("RANKLOOP_OIDC_NAME") or "single sign-on",
        "client_id": client,
        "secret": text("RANKLOOP_OIDC_CLIENT_SECRET"),
        "settings": {"server_url": issuer, "oauth_pkce_enabled": True},
    }
