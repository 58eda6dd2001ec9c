"""How a run in several processes ends."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from rankloop.errors import Interrupted, Refused
from rankloop.ml.parallel import hosts
from rankloop.ml.parallel.hosts import Hosts
from rankloop.ml.process import Channel
from tests import several


def pids(child):
    return next(event["pids"] for event in map(json.loads, child.stdout) if event["event"] == "pids")


def assert_gone(processes):
    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE  # a container may have nobody to collect orphans
        except psutil.NoSuchProcess:
            return False

    for _ in range(300):
        if not (processes := list(filter(running, processes))):
            return
        psutil.wait_procs(processes, 0.1)
    pytest.fail(f"Left behind: {processes}")


def test_a_killed_process_takes_all_with_it_and_one_host_listens_on_loopback_only(tmp_path):
    with several.started("tests.several:start", {"each": "exchange"}, tmp_path) as child:
        second, launcher = psutil.Process(pids(child)[1]), psutil.Process(child.pid)
        family = [launcher, *launcher.children()]
        assert {x.laddr.ip for each in family for x in each.net_connections() if x.status == "LISTEN"} == {"127.0.0.1"}
        second.kill()
        assert child.wait(60) == -signal.SIGKILL
    assert_gone(family)


def test_a_killed_launcher_leaves_nothing_and_the_other_host_asks_for_another_try(tmp_path_factory):
    specs = [{"each": "exchange", "processes": 1, "hosts": 2, "host": host} for host in several.two_hosts()]
    first, second = (several.started("tests.several:start", x, tmp_path_factory.mktemp("host")) for x in specs)
    with first as main, second as other:
        pids(main)
        family = [process for child in (main, other) for process in psutil.Process(child.pid).children()]
        other.kill()
        assert main.wait(30) == -signal.SIGKILL
    assert_gone(family)


def test_the_first_host_has_the_result_and_the_events_and_the_other_only_progress():
    def host(own):
        events = []
        result = several.start({"each": "greet", "processes": 1, "hosts": 2, "host": own}, Channel(events.append))
        return result, {event["event"] for event in events}

    with ThreadPoolExecutor() as pool:
        assert [*pool.map(host, several.two_hosts())] == [(["0", "1"], {"progress", "metrics"}), ({}, {"progress"})]


def test_a_stop_reaches_every_process():
    seen = []
    channel = Channel(lambda event: (seen.extend(event["pids"]), channel.stop.set()))
    with pytest.raises(Interrupted):
        several.start({"each": "exchange"}, channel)
    assert [psutil.pid_exists(pid) for pid in seen] == [False, False]


def test_the_second_process_s_refusal_reaches_the_user_while_the_first_waits():
    with pytest.raises(Refused, match="ran out of memory; lower micro_batch_tokens"):
        several.start({"each": "exchange", "too_much": True}, Channel(lambda _: None))


@pytest.mark.parametrize("index", [0, 1])
def test_the_wait_for_other_hosts_ends_with_a_stop_or_a_refusal(index, monkeypatch):
    def wait(channel):
        several.start({"each": "exchange", "hosts": 2, "host": several.two_hosts()[index]}, channel)

    channel = Channel(lambda _: channel.stop.set())
    with pytest.raises(Interrupted):
        wait(channel)
    monkeypatch.setattr(hosts, "WAIT_MINUTES", 0.003)
    with pytest.raises(Refused, match=["Only 1 of 2 hosts came", "The first host did not answer"][index]):
        wait(Channel(lambda _: None))


def test_a_host_that_falls_silent_is_lost(monkeypatch):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda own: Hosts(2, own, Channel(lambda _: None)), several.two_hosts())
    assert first.ending() is None
    second._agreed = {"event": "lost"}  # it beats no more, and tells nobody
    monkeypatch.setattr(hosts, "SILENCE_SECONDS", 0.3)
    for _ in range(300):
        if not first.ending():
            first._watcher.join(0.1)
    assert first.ending()["event"] == "lost"


def test_several_hosts_need_workers():
    with pytest.raises(Refused, match="set hosts to 1"):
        several.start({"each": "exchange", "hosts": 2}, Channel(lambda _: None))
