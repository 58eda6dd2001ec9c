from types import SimpleNamespace

import pytest
from standardwebhooks import Webhook as Verifier

from labeling import webhooks
from labeling.models import Webhook
from rankloop import outbound
from rankloop.errors import Refused
from rankloop.jobs.models import Job
from tests.cast import finish, import_file, load, tasks
from tests.servers import local_server

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def receiver(cast, settings):
    settings.PRIVATE_WEBHOOKS = True
    state = SimpleNamespace(status=204, events=[], ids=[])

    def answer(request, body):
        state.events.append(Verifier(secret).verify(body, dict(request.headers)))
        state.ids.append(request.headers["webhook-id"])
        return state.status, {"Location": "/elsewhere"}, b""

    with local_server(answer) as address:
        secret = cast.admin.api("post", "webhooks/", {"url": f"{address}/hook?a=1"}).json()["secret"]
        assert secret not in cast.admin.api("get", "webhooks/").text + cast.admin.get("settings/webhooks/").text
        yield state


def deliver():
    for _ in range(2):
        webhooks.announce()
    return [finish(job) for job in Job.objects.filter(kind="webhook", state="queued")]


def test_a_finished_job_and_a_finished_project_are_each_announced_once(cast, project, receiver):
    job = import_file(project, tasks(2))
    deliver()
    last = [cast.one.rank(), cast.one.next()][1]
    deliver()
    assert [(event["type"], event["data"].get("job"), event["data"].get("state")) for event in receiver.events] == [
        ("job.finished", job.pk, "succeeded")
    ]
    for ranks in (None, dict.fromkeys("ABCD", 1)):
        cast.one.submit(last, ranks)
        deliver()
    assert [event["type"] for event in receiver.events[1:]] == ["project.finished"]
    load(project, tasks(3))
    cast.one.rank()
    deliver()
    assert len(receiver.events) == 3


@pytest.mark.parametrize("status", [500, 302])
def test_a_delivery_is_retried_later_under_one_id_and_then_given_up(project, receiver, status):
    receiver.status = status
    import_file(project, tasks(1))
    deliver()
    deliver()
    assert (len(receiver.events), Webhook.objects.get().problem) == (1, f"The answer was HTTP {status}.")
    for _ in webhooks.RETRY_SECONDS:
        Job.objects.update(not_before=None)
        [job] = deliver()
    assert (job.state, len(receiver.ids), len(set(receiver.ids))) == ("failed", 7, 1)


def test_a_name_is_checked_again_at_delivery(project, receiver, settings):
    Webhook.objects.update(url=Webhook.objects.get().url.replace("127.0.0.1", "127.1"))
    settings.PRIVATE_WEBHOOKS = False
    import_file(project, tasks(1))
    deliver()
    assert (receiver.events, "is a private or link-local" in Webhook.objects.get().problem) == ([], True)


@pytest.mark.parametrize(
    "host",
    [
        "localhost",
        "127.0.0.1",
        "0.0.0.0",
        "10.1.2.3",
        "100.64.0.1",
        "169.254.1.1",
        "[::1]",
        "[fe80::1]",
        "[::ffff:10.0.0.1]",
        "[64:ff9b::a00:1]",
    ],
)
def test_private_and_link_local_targets_are_refused(host):
    """check_url only reads the text; it opens no connection."""
    with pytest.raises(Refused, match="private or link-local"):
        outbound.check_url(f"http://{host}/")


@pytest.mark.parametrize(
    "url",
    ["ftp://example.org", "example.org", "https://a:b@example.org", "https://example.org:x", "https://example.org/\n"],
)
def test_other_addresses_are_refused(url):
    with pytest.raises(Refused, match="looks like"):
        outbound.check_url(url)
    assert outbound.check_url("https://example.org/hook").hostname == "example.org"
