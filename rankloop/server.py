"""The web server, alone or with a worker in the same process."""

import sys
import threading
import warnings
from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from waitress.server import create_server

from rankloop.accounts.services import DEFAULT_PORT, remember_address
from rankloop.errors import Refused
from rankloop.operations import shared_key
from rankloop.storage import tidying
from rankloop.text.decoding import MAX_FILE_BYTES

THREADS = 8
# After each query a request waits this long for the GIL, if an export or an import is at work. Python's own is 5 ms.
SWITCH_SECONDS = 0.0002


def add_address(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, default=DEFAULT_PORT, help=f"default: {DEFAULT_PORT}; 0 takes a free one")


def serve(host: str, port: int, *, worker: bool, listening: Callable[[], None]) -> None:
    """Serve until SIGINT or SIGTERM. `listening` is called once the port is ours."""
    sys.setswitchinterval(SWITCH_SECONDS)
    warnings.filterwarnings("ignore", "No directory at")  # whitenoise looks for collected files; the finders serve
    # Behind a proxy that ends TLS, the last X-Forwarded-For is the client, by which failed sign-ins are counted.
    # A request came by https unless X-Forwarded-Proto says otherwise.
    headers = {"x-forwarded-for", "x-forwarded-proto"}
    proxied: Any = {"url_scheme": "https", "trusted_proxy": "*", "trusted_proxy_headers": headers}
    try:
        server = create_server(
            get_wsgi_application(),
            host=host,
            port=port,
            threads=THREADS,
            connection_limit=1000,
            asyncore_use_poll=True,
            max_request_body_size=MAX_FILE_BYTES + 2**20,
            recv_bytes=2**18,
            ident="rankloop",
            **(proxied if settings.TEAM else {}),
        )
    except (OSError, ValueError) as error:
        raise Refused(f"Cannot listen on {host}:{port} ({error}); choose another with --port.") from None
    remember_address(f"http://127.0.0.1:{getattr(server, 'effective_port', port)}")
    shared_key.claim()
    tidying.start()
    listening()
    if worker:
        threading.Thread(target=server.run, daemon=True).start()
        from rankloop.jobs.worker import work  # after the pages are up: Celery is slow to import

        work(list(settings.JOB_SLOTS))
    else:
        server.run()
