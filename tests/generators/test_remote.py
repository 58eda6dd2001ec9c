import json
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from rankloop.errors import Interrupted, Refused
from rankloop.ml.process import Channel
from retrieval.generators import remote
from retrieval.generators.base import Order, Request
from retrieval.generators.options import GenerationOptions
from tests.servers import local_server
from tests.waiting import eventually

KEY = "sk-test-0123456789abcdef"


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    monkeypatch.setattr(remote, "BACKOFF_SECONDS", 0.001)


def generator(url, **server):
    server = {"model": "m", "key_variable": "TEST_KEY", "concurrency": 3, "timeout": 30, "extra": {}} | server
    spec = {"name": "far", "mode": "cite", "location": f"{url}/v1", "server": server}
    return remote.Remote(spec, GenerationOptions(max_new_tokens=5), Channel(print))


def orders(count=1, k=3, evidence=()):
    return [
        Order(Request(i, "", [{"role": "user", "content": f"q{i}"}], [*evidence]), [*range(k)]) for i in range(count)
    ]


def completion(body, n=None):
    choices = [
        {"message": {"content": f"{body['seed']}-{i}"}, "finish_reason": "stop"} for i in range(n or body.get("n", 1))
    ]
    return 200, {}, json.dumps({"choices": choices}).encode()


@contextmanager
def mock(answer, **server):
    """Yields a generator, and the bodies that the server has been sent."""
    bodies = []

    def respond(request, raw):
        assert (request.path, request.headers["Authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
        bodies.append(body := json.loads(raw))
        return answer(body, len(bodies))

    with local_server(respond) as url:
        yield generator(url, **server), bodies


@pytest.mark.parametrize(
    ("answer", "requests"),
    [
        (lambda body, _: completion(body), 1),
        (lambda body, _: completion(body, n=1), 3),
        (lambda body, _: (400, {}, b"n must be 1") if "n" in body else completion(body), 4),
        (lambda body, i: (503, {"Retry-After": "soon"}, b"") if i < 3 else completion(body), 3),
        (lambda b, _: (400, {}, b"Unsupported: use max_completion_tokens") if "max_tokens" in b else completion(b), 2),
    ],
)
def test_k_answers_come_however_the_server_treats_the_request(answer, requests):
    with mock(answer) as (far, bodies):
        [drafts] = far.answer(orders(evidence=[{"text": "A fact."}]))
    assert (len({each["text"] for each in drafts}), len(bodies)) == (3, requests)
    assert "[1] A fact." in bodies[0]["messages"][0]["content"]
    assert (drafts[0]["model"], drafts[0]["passages"], KEY in json.dumps(drafts)) == ("cite:far", [1], False)


@pytest.mark.parametrize("wait", ["1", "0.3"])
def test_retry_after_is_waited_for(wait):
    times = []

    def answer(body, number):
        times.append(time.monotonic())
        return (429, {"Retry-After": wait}, b"") if number == 1 else completion(body)

    with mock(answer) as (far, _):
        far.answer(orders())
    assert times[1] - times[0] >= float(wait)


def test_as_many_requests_run_at_once_as_allowed_and_no_more():
    together, running, most = threading.Barrier(3, timeout=20), [], []

    def answer(body, _):
        running.append(1)
        together.wait()
        most.append(len(running))
        time.sleep(0.02)
        running.pop()
        return completion(body)

    with mock(answer) as (far, _):
        assert len(far.answer(orders(9))) == 9
    assert max(most) == 3


@pytest.mark.parametrize(
    ("reply", "said", "requests"),
    [
        (
            (401, {}, f"Bad key {KEY}, that is sk-tes***cdef.".encode()),
            r"HTTP 401: Bad key \[key\] that is \[key\]$",
            1,
        ),
        ((500, {}, b"Oops"), "HTTP 500: Oops", 1 + remote.TRIES),
        ((307, {"Location": "/elsewhere"}, b""), "HTTP 307", 1),
        ((200, {}, b"<html>"), "no chat completion", 1),
        ((200, {}, b'{"choices": []}'), "no chat completion", 1),
        ((200, {}, b'{"choices": [{"message": {"content": [1]}}]}'), "no chat completion", 1),
    ],
)
def test_a_fault_ends_in_one_sentence_without_the_key(reply, said, requests):
    with mock(lambda *_: reply) as (far, bodies), pytest.raises(Refused, match=said):
        far.answer(orders())
    assert len(bodies) == requests


def test_a_prompt_that_is_too_long_for_the_server_stops_no_other():
    def answer(body, _):
        return (400, {}, b"maximum context length") if body["messages"][0]["content"] == "q1" else completion(body)

    with mock(answer) as (far, _):
        assert [bool(each) for each in far.answer(orders(3))] == [True, False, True]


def test_a_silent_server_times_out_and_holds_up_no_cancel(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(Refused, match=r"did not answer within 0\.1 s"):
            generator(url, timeout=0.1).answer(orders())
        (far := generator(url)).channel.stop.set()
        with pytest.raises(Interrupted):
            far.answer(orders())
    monkeypatch.delenv("TEST_KEY")
    with pytest.raises(Refused, match="needs its key in TEST_KEY"):
        generator(url)


def test_against_transformers_serve(tiny_model, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"http://127.0.0.1:{(port := free.getsockname()[1])}"
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        tiny_model,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]

    def is_up():
        assert server.poll() is None, (tmp_path / "log").read_text()
        with suppress(OSError), urllib.request.urlopen(f"{url}/health"):
            return True

    with (tmp_path / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            eventually(is_up, 120)
            extra = {"generation_config": json.dumps({"do_sample": True})}
            found = generator(url, model=tiny_model, extra=extra).answer(orders(2, evidence=[{"text": "A fact."}]))
        finally:
            server.kill()
    assert [len(drafts) for drafts in found] == [3, 3]
    assert len({each["text"] for drafts in found for each in drafts}) > 2
