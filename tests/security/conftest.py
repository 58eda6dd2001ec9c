import pytest
from django.db import transaction
from django.test import override_settings

from rankloop.jobs import attempt
from tests.security.world import build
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
    refusing = local_server(lambda request, _: (401, {}, str(request.headers).encode()))
    with (
        refusing as server,
        override_settings(PRIVATE_WEBHOOKS=True),
        django_db_blocker.unblock(),
        transaction.atomic(),
    ):
        yield build(tmp_path_factory.mktemp("models"), server)
        transaction.set_rollback(True)
