"""Signed requests to addresses that a user gave, in the Standard Webhooks scheme."""

import base64
import hmac
import http.client
import ipaddress
import socket
import ssl
import time
from contextlib import closing, suppress
from urllib.parse import SplitResult, urlsplit

from django.conf import settings

from rankloop.errors import Refused

TIMEOUT = 15
NAT64 = ipaddress.ip_network("64:ff9b::/96")


def check_address(text: str) -> None:
    """Refuse what leads into the server's own network, also as an IPv4 address wrapped in an IPv6 one."""
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF) if address in NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    if (not address.is_global or address.is_multicast or address.is_reserved) and not settings.PRIVATE_WEBHOOKS:
        raise Refused(f"{text} is a private or link-local address; RANKLOOP_PRIVATE_WEBHOOKS=true allows those.")


def check_url(url: str) -> SplitResult:
    """What can be seen without asking DNS. Names are checked at each delivery, since they can change."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username
    except ValueError:
        valid = False
    if not valid or not url.isascii() or not url.isprintable() or " " in url:
        raise Refused("A webhook's address looks like https://example.org/hook, in ASCII, with no user name.")
    with suppress(ValueError):
        check_address("127.0.0.1" if parts.hostname == "localhost" else str(parts.hostname))
    return parts


def post_signed(url: str, secret: str, message_id: str, body: bytes) -> str:
    """Returns what went wrong, if anything. It connects to the address that it checked, and follows no redirect."""
    timestamp = str(int(time.time()))
    key = base64.b64decode(secret.removeprefix("whsec_"))
    signature = base64.b64encode(hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")).decode()
    try:
        parts = check_url(url)
        host, port = str(parts.hostname), parts.port or (443 if parts.scheme == "https" else 80)
        addresses = [str(each[4][0]) for each in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
        for address in addresses:
            check_address(address)
        with closing(http.client.HTTPConnection(host, port)) as connection:
            connection.sock = socket.create_connection((addresses[0], port), TIMEOUT)
            if parts.scheme == "https":
                connection.sock = ssl.create_default_context().wrap_socket(connection.sock, server_hostname=host)
            headers = {
                "Host": parts.netloc,
                "Content-Type": "application/json",
                "webhook-id": message_id,
                "webhook-timestamp": timestamp,
                "webhook-signature": f"v1,{signature}",
            }
            connection.request("POST", (parts.path or "/") + "?" * bool(parts.query) + parts.query, body, headers)
            status = connection.getresponse().status
    except (Refused, OSError, UnicodeError) as error:
        return str(error)
    except http.client.HTTPException:
        return "The answer was not HTTP."
    return "" if 200 <= status < 300 else f"The answer was HTTP {status}."
