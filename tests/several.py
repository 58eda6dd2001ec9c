"""What the tests of runs in several processes have those processes do, and how they start them."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest import mock

import torch

from rankloop.errors import Interrupted
from rankloop.ml.device import Compute
from rankloop.ml.options import SpreadOptions
from rankloop.ml.parallel.launcher import launch
from rankloop.ml.parallel.peers import Peers
from rankloop.ml.process import Channel
from training.algorithms.train import work


@contextmanager
def started(target, spec, folder):
    """As a job's supervisor would."""
    (folder / "spec.json").write_text(json.dumps(spec, default=str))
    command = [sys.executable, "-m", "rankloop.ml.process", target, folder / "spec.json"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=Path(__file__).parents[1]
    ) as child:
        hang = threading.Timer(300, child.terminate)
        hang.start()
        try:
            yield child
        finally:
            hang.cancel()
            child.kill()


def two_hosts():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return [{"index": index, "address": "127.0.0.1", "port": free.getsockname()[1]} for index in (0, 1)]


def start(spec, channel):
    return launch(f"{__name__}:{spec['each']}", spec, channel, spec.get("processes", 2), spec.get("hosts", 1))


def exchange(spec, channel):
    """Until it is stopped."""
    peers = Peers(torch.distributed.get_rank(), torch.distributed.get_world_size(), sharded=True)
    channel.send("pids", pids=peers.gather(os.getpid()))
    while True:
        with peers.together(channel.stop):
            if spec.get("too_much") and not peers.leads:
                torch.empty(2**60, dtype=torch.uint8)
            channel.stop.wait(0.01)


def greet(_, channel):
    channel.progress("Greeting")
    channel.send("metrics")
    return Peers(torch.distributed.get_rank(), torch.distributed.get_world_size()).gather(os.environ["RANK"])


def _short_of_memory():
    from rankloop.ml.forward import network

    forward = network.forward

    def limited(model, ids, *more):
        if len(ids) > 20 and torch.is_grad_enabled() and not network.recomputes(model):
            torch.empty(2**60, dtype=torch.uint8)
        return forward(model, ids, *more)

    return mock.patch.object(network, "forward", limited)


def _case(spec, second):
    """Only the second process is stopped, is short of memory, or has the files of another host."""
    from rankloop.ml.learning.optimiser import Optimiser

    found, update = {"events": [], "held": {}}, Optimiser.update

    def deliver(event):
        found["events"].append(event)
        if second and event["event"] == "metrics" and event["step"] == spec.get("stop_after"):
            channel.stop.set()

    def counting(self, *given):
        def count(tensors):
            return sum(getattr(x, "_local_tensor", x).numel() for x in tensors)

        found["held"]["gradients"] = count(x.grad for x in self.masters.values())
        update(self, *given)
        policy = self.trainables[0]
        models = [each.model for each in self.trainables]
        models += [policy.reference, policy.judge.model] if spec["method"] == "ppo" else []
        found["held"]["parameters"] = count(x for model in models for x in model.parameters())
        found["held"]["moments"] = count(x["exp_avg"] for x in self.adam.state.values())
        found["held"]["recomputes"] = getattr(policy.model, "recomputes", False)

    channel = Channel(deliver)
    with (
        mock.patch.object(Optimiser, "update", counting),
        _short_of_memory() if second and spec.get("tight") else nullcontext(),
    ):
        try:
            return found | work(spec | spec.get("elsewhere", {}) if second else spec, channel)
        except Interrupted:
            return found


def cases(spec, _):
    """Many runs for the price of one start."""
    peers = Compute.choose(device="cpu").among(SpreadOptions(processes=spec.get("processes", 2))).peers
    found = {name: _case(each, peers.rank == 1) for name, each in spec["cases"].items()}
    return {name: own | {"held": peers.gather(own["held"])} for name, own in found.items()}
