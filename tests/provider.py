"""An OpenID provider, which holds its client to the code flow with PKCE."""

import base64
import hashlib
import json
import secrets
import time
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt

from rankloop import environment
from tests.servers import local_server

CLIENT, SECRET = "rankloop", "the client's secret"
KEY = jwt.PyJWK({"kty": "oct", "k": "k" * 44})


@contextmanager
def provider(settings, monkeypatch):
    """Sets Rankloop up for it. Whoever signs in has `claims`; `in_token` is laid over those of the ID token."""
    state, codes = SimpleNamespace(claims={}, in_token={}), {}

    def data(**fields):
        return 200, {"Content-Type": "application/json"}, json.dumps(fields).encode()

    def token(form):
        asked = codes.pop(form["code"], {})
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
        wanted = asked.get("code_challenge"), asked.get("redirect_uri"), SECRET
        if (proof, form["redirect_uri"], form["client_secret"]) != wanted:
            return 400, {}, b'{"error": "invalid_grant"}'
        claims = {"iss": state.address, "aud": CLIENT, "exp": time.time() + 60} | state.claims | state.in_token
        return data(access_token="access", token_type="Bearer", id_token=jwt.encode(claims, KEY))

    def answer(request, body):
        url = urlsplit(request.path)
        if url.path == "/.well-known/openid-configuration":
            endpoints = {
                f"{name}_endpoint": f"{state.address}/{name}" for name in ("authorization", "token", "userinfo")
            }
            return data(issuer=state.address, jwks_uri=f"{state.address}/keys", **endpoints)
        if url.path == "/authorization" and request.command == "GET":
            return 200, {"Content-Type": "text/html"}, b'<form method="post"><button>Allow</button></form>'
        if url.path == "/authorization":
            codes[code := secrets.token_hex()] = asked = dict(parse_qsl(url.query))
            return (
                303,
                {"Location": f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"},
                b"",
            )
        if url.path == "/token":
            return token(dict(parse_qsl(body.decode())))
        return data(**state.claims) if request.headers["Authorization"] == "Bearer access" else (401, {}, b"")

    with local_server(answer) as state.address:
        for name, value in {
            "ISSUER": state.address,
            "CLIENT_ID": CLIENT,
            "CLIENT_SECRET": SECRET,
            "NAME": "Example",
        }.items():
            monkeypatch.setenv(f"RANKLOOP_OIDC_{name}", value)
        settings.OIDC = environment.oidc()
        yield state
