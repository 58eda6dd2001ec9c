"""The suite has a home of its own, and never touches the Hub, or the database or broker of its environment.

It uses SQLite and the in-memory broker, or the servers at TEST_DATABASE_URL and TEST_REDIS_URL.
"""

import atexit
import os
import shutil
import tempfile

_SERVICES = ("RANKLOOP_EMAIL", "RANKLOOP_OIDC", "RANKLOOP_LOG", "RANKLOOP_METRICS", "RANKLOOP_SECRET")
_home = tempfile.mkdtemp(prefix="rankloop-test-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)
for _name in [name for name in os.environ if name.startswith(_SERVICES)]:
    del os.environ[_name]
os.environ.update(
    RANKLOOP_HOME=_home,
    RANKLOOP_URL="",
    DATABASE_URL=os.environ.get("TEST_DATABASE_URL", ""),
    REDIS_URL=os.environ.get("TEST_REDIS_URL", ""),
    HF_HUB_OFFLINE="1",
    DJANGO_ALLOW_ASYNC_UNSAFE="1",  # Playwright keeps an event loop in the tests' thread
)

from rankloop.settings import *  # noqa: E402, F403
from rankloop.settings import DATABASES  # noqa: E402

# A file, so that threads lock it as processes would.
_name = f"test_rankloop_{os.getpid()}" if os.environ["DATABASE_URL"] else f"{_home}/test.sqlite3"
DATABASES["default"] |= {"TEST": {"NAME": _name}, "CONN_MAX_AGE": 0}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
