from contextlib import ExitStack

import pytest
from django.db import transaction
from django.test import override_settings

from rankloop import environment
from rankloop.jobs import attempt
from tests.security.world import CLIENT_SECRET, KEY, build
from tests.servers import local_server


@pytest.fixture(scope="module", autouse=True)
def _no_heartbeat():
    """Jobs run inside the tests' transactions here, which the heartbeat's own connection cannot see into."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(attempt, "HEARTBEAT_SECONDS", 3600)
        yield


@pytest.fixture(scope="module")
def world(django_db_setup, django_db_blocker, tmp_path_factory):
    """Built once for a file's tests. Its server turns every request down, and quotes the headers as it does."""
    with ExitStack() as stack:
        server = stack.enter_context(local_server(lambda request, _: (401, {}, str(request.headers).encode())))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("REMOTE_KEY", KEY)
        for name, value in {"ISSUER": server, "CLIENT_ID": "test", "CLIENT_SECRET": CLIENT_SECRET}.items():
            patch.setenv(f"RANKLOOP_OIDC_{name}", value)
        all_on = override_settings(PRIVATE_WEBHOOKS=True, OIDC=environment.oidc(), MAIL={"EMAIL_HOST": "127.0.0.1"})
        with all_on, django_db_blocker.unblock(), transaction.atomic():
            yield build(tmp_path_factory.mktemp("models"), server)
            transaction.set_rollback(True)
