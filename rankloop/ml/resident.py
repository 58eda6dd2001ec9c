"""A process that keeps its models loaded, for calls too short to be jobs: a dense search, one answer.

Each web process starts its own when first asked. It takes no job's slot, so it answers during training too. It ends
with its parent, or when it has been idle for a while. Requests and replies are JSON lines.
"""

import json
import os
import select
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from rankloop.errors import Refused
from rankloop.ml.process import ENVIRONMENT, Channel, collect_seldom, outcome, own_output

IDLE_SECONDS = 1800
WAIT_SECONDS = 120  # for the calls before one's own
_turn = threading.Lock()
_child: "subprocess.Popen[bytes] | None" = None


def stop() -> None:
    global _child
    if _child:
        with suppress(BrokenPipeError), _child:
            _child.kill()
    _child = None


def _exchange(request: bytes) -> bytes:
    global _child
    if not _child or _child.poll() is not None:
        stop()
        command = [sys.executable, "-P", "-m", "rankloop.ml.resident"]
        # In a folder where no Hub id can happen to name a folder.
        own: Any = {"env": ENVIRONMENT | os.environ, "cwd": Path(__file__).parent, "start_new_session": True}
        _child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **own)
    assert _child.stdin
    assert _child.stdout
    with suppress(BrokenPipeError):
        _child.stdin.write(request)
        _child.stdin.flush()
    return _child.stdout.readline()


def call(target: str, spec: dict[str, Any]) -> Any:
    """What `module:function` returns for the spec, as in rankloop.ml.process."""
    if not _turn.acquire(timeout=WAIT_SECONDS):
        raise Refused("The models are busy with other requests; try again shortly.")
    reply = b""
    try:
        reply = _exchange(json.dumps([target, spec]).encode() + b"\n")
    finally:
        if not reply.endswith(b"\n"):
            stop()
        _turn.release()
    if not reply.endswith(b"\n"):
        raise Refused("The model's process ended without an answer; the server's log says why. It may lack memory.")
    if "message" in (answer := json.loads(reply)):
        raise Refused(answer["message"])
    return answer["result"]


def _serve() -> None:
    collect_seldom()
    deliver, requests = own_output(), sys.stdin.buffer
    while select.select([requests], [], [], IDLE_SECONDS)[0] and (line := requests.readline()):
        target, spec = json.loads(line)
        deliver(outcome(target, spec, Channel(lambda _: None)))


if __name__ == "__main__":
    _serve()
