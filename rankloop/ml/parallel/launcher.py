"""Runs a function in several processes, and stands for them to the supervisor as if it did the work itself.

No process ends of its own accord, which would make the others fail in turn and hide the cause. It says how its work
ended and waits; the launchers agree on the first such word, and then kill them all.
"""

import os
import signal
import sys
import threading
import traceback
from dataclasses import dataclass
from multiprocessing import Pipe, parent_process
from multiprocessing.connection import Connection, wait
from typing import Any, NoReturn

import torch
from torch import distributed
from torch.multiprocessing import start_processes
from tqdm import tqdm

from rankloop.errors import Interrupted, Refused
from rankloop.ml.parallel.hosts import BEAT_SECONDS, Ending, Hosts
from rankloop.ml.process import Channel, collect_seldom, outcome


@dataclass(frozen=True)
class _Plan:
    target: str
    spec: dict[str, Any]
    processes: int
    hosts: int
    host: int
    store: tuple[str, int]
    interface: str | None


def _die() -> NoReturn:
    while True:
        os.kill(os.getpid(), signal.SIGKILL)


def _follow(stop: Connection, channel: Channel) -> None:
    launcher = parent_process()
    assert launcher
    wait([stop, launcher.sentinel])
    channel.stop.set()
    launcher.join()
    _die()


def _join(plan: _Plan, local: int) -> None:
    """The environment is that which torchrun gives."""
    rank, size = plan.host * plan.processes + local, plan.hosts * plan.processes
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(size), LOCAL_RANK=str(local), LOCAL_WORLD_SIZE=str(plan.processes))
    for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
        if plan.interface and (plan.hosts == 1 or name not in os.environ):
            os.environ[name] = plan.interface
    torch.set_num_threads(max(1, torch.get_num_threads() // plan.processes))
    distributed.init_process_group("gloo", store=distributed.TCPStore(*plan.store), rank=rank, world_size=size)


def _work(local: int, plan: _Plan, stop: Connection, pipes: list[Connection]) -> None:
    own, leads = pipes.pop(local), not (plan.host or local)
    for pipe in pipes:
        pipe.close()
    sys.stdout = sys.stderr  # which keeps nothing back when the process is killed
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, and the log would end with a warning that it leaked

    def deliver(event: dict[str, Any]) -> None:
        if leads or (not local and event["event"] == "progress"):
            own.send(event)

    channel = Channel(deliver)
    follower = threading.Thread(target=_follow, args=[stop, channel], daemon=True)
    follower.start()
    collect_seldom()
    try:
        _join(plan, local)
        ending = outcome(plan.target, plan.spec, channel)
    except Interrupted:
        ending = {"event": "stopped"}
    except Exception as error:
        if not (lost := isinstance(error, distributed.DistError) or "gloo/transport" in str(error)):
            traceback.print_exc()
        ending = {"event": "lost" if lost else "failed", "message": f"{type(error).__name__}: {error}".splitlines()[0]}
    if leads or ending["event"] not in ("result", "stopped"):  # the first may still be saving
        own.send({"event": "ending", "ending": ending})
    follower.join()


def _run(plan: _Plan, hosts: Hosts, channel: Channel) -> Ending:
    stop, stopper = Pipe(duplex=False)
    readers, writers = map(list, zip(*(Pipe(duplex=False) for _ in range(plan.processes)), strict=True))
    started = start_processes(_work, (plan, stop, writers), plan.processes, join=False)
    processes = dict(zip(readers, started.processes, strict=True))
    try:
        for pipe in (stop, *writers):
            pipe.close()
        while not (ending := hosts.ending()):
            if channel.stop.is_set():
                stopper.close()
            ready: list[Any] = wait(readers, BEAT_SECONDS)
            for reader in ready:
                try:
                    event = reader.recv()
                except (EOFError, OSError):
                    readers.remove(reader)
                    processes[reader].join()
                    code = processes[reader].exitcode
                    how = f"was killed by signal {-code}" if code < 0 else f"ended with code {code}"
                    hosts.end({"event": "lost" if code <= 0 else "failed", "message": f"A process {how}."})
                    continue
                if event["event"] == "ending":
                    hosts.end(event["ending"])
                else:
                    channel.deliver(event)
        return ending
    finally:
        for process in processes.values():
            process.kill()
        for process in processes.values():
            process.join()


def launch(target: str, spec: dict[str, Any], channel: Channel, processes: int, hosts: int) -> Any:
    """`target` is a function of a spec and a channel. Returns the first process's result; on other hosts, {}."""
    if hosts > 1 and not spec.get("host"):
        raise Refused("A run on several hosts needs a worker on each of them; set hosts to 1.")
    meeting = Hosts(hosts, spec.get("host"), channel)
    plan = _Plan(target, spec, processes, hosts, meeting.index, (meeting.address, meeting.port), meeting.interface)
    ending = meeting.ending() or _run(plan, meeting, channel)
    meeting.leave()
    if ending["event"] == "result":
        return {} if meeting.index else ending["result"]
    if ending["event"] == "refused":
        raise Refused(ending["message"])
    if ending["event"] == "failed":
        raise ChildProcessError(ending["message"])
    if ending["event"] == "stopped" or channel.stop.is_set():
        raise Interrupted
    print(ending["message"], file=sys.stderr, flush=True)
    _die()  # the supervisor tries a killed process again
