"""Sessions and the playground's tickets are signed with SECRET_KEY, so all web servers of one database need the same.

The server that started last sets the key. A new one then takes only a restart, and a server with another is not ready.
The mark is in the cache's table, which is no model, so a backup does not carry it to another install.
"""

import logging

from django.core.cache import cache
from django.utils.crypto import salted_hmac

logger = logging.getLogger(__name__)
NAME = "secret_key"
ADVICE = "give every web server the same RANKLOOP_SECRET_KEY"


def _mark() -> str:
    return salted_hmac(__name__, NAME, algorithm="sha256").hexdigest()


def agrees() -> bool:
    return cache.get(NAME) in (None, _mark())


def claim() -> None:
    if not agrees():
        logger.warning("The last server had another secret key, so all are signed out. If it still runs, %s.", ADVICE)
    cache.set(NAME, _mark(), timeout=None)
