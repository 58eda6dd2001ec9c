"""Where the hosts of one run meet: a store on the first of them, through which they also learn how the run ended."""

import ipaddress
import json
import socket
import threading
import time
from datetime import timedelta
from typing import Any

import psutil
from torch.distributed import DistError, TCPStore

from rankloop.errors import Refused
from rankloop.ml.process import Channel

Ending = dict[str, Any]  # `event` is result or stopped; or, with a `message`, refused, failed or lost

LOOPBACK = "127.0.0.1"
BEAT_SECONDS = 0.1
SILENCE_SECONDS = 60  # a host that is not heard for this long is lost
WAIT_MINUTES = 15


def _is_number(address: str) -> bool:
    try:
        return bool(ipaddress.ip_address(address))
    except ValueError:
        return False


class Hosts:
    def __init__(self, count: int, own: dict[str, Any] | None, channel: Channel) -> None:
        """Returns once all have come, or the run has ended. `own` has this host's index, and the first's address."""
        own = own or {"index": 0, "address": LOOPBACK, "port": 0}
        self.count, self.index, self.address, self.port = count, own["index"], own["address"], own["port"]
        self._own_address = LOOPBACK
        self._proposed: Ending | None = None
        self._agreed: Ending | None = None
        self._heard: dict[int, tuple[int, float]] = {}  # by host: its last beat, and when that was new
        self._deadline = time.monotonic() + 60 * WAIT_MINUTES
        self._store = self._connect(channel) if self.index else self._listen()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()
        while len(self._heard) < count and not self.ending():
            if count > 1:
                channel.progress("Waiting for the other hosts", len(self._heard), count)
            if channel.stop.wait(BEAT_SECONDS):
                self.end({"event": "stopped"})
            elif time.monotonic() > self._deadline:
                message = f"Only {len(self._heard)} of {count} hosts came within {WAIT_MINUTES} minutes; lower hosts."
                self.end({"event": "refused", "message": message})

    def _listen(self) -> TCPStore:
        # To the host itself, its name may stand for loopback.
        bound = self.address if _is_number(self.address) else ""
        try:
            listener = socket.create_server(
                (bound, self.port), family=socket.AF_INET6 if ":" in bound else socket.AF_INET
            )
        except OSError as error:
            raise Refused(f"Could not listen for the other hosts at {self.address}:{self.port}: {error}.") from error
        self.address, self.port = bound or LOOPBACK, listener.getsockname()[1]
        return TCPStore(self.address, self.port, None, True, wait_for_workers=False, master_listen_fd=listener.detach())

    def _connect(self, channel: Channel) -> TCPStore:
        """torch's own wait cannot be stopped."""
        channel.progress("Waiting for the other hosts", 0, self.count)
        while time.monotonic() < self._deadline:
            channel.check()
            try:
                with socket.create_connection((self.address, self.port), timeout=2) as probe:
                    self._own_address, self.address = probe.getsockname()[0], probe.getpeername()[0]
                store = TCPStore(self.address, self.port, timeout=timedelta(seconds=5))
                store.set("address", self.address)
                return store
            except (OSError, DistError):
                channel.stop.wait(5 * BEAT_SECONDS)
        raise Refused(f"The first host did not answer at {self.address}:{self.port} within {WAIT_MINUTES} minutes.")

    def _watch(self) -> None:
        """In a thread, since a call to a store whose host has frozen may never return."""
        store = self._store
        try:
            while not self._agreed:
                beats = [store.add(f"beat/{host}", int(host == self.index)) for host in range(self.count)]
                if not self.index and store.check(["address"]):
                    self._own_address = store.get("address").decode()
                for host, beat in enumerate(beats):
                    if beat > self._heard.get(host, (0, 0))[0]:
                        self._heard[host] = beat, time.monotonic()
                if self._proposed:
                    store.compare_set("ending", "", json.dumps(self._proposed))
                if store.check(["ending"]):
                    self._agreed = json.loads(store.get("ending"))
                else:
                    time.sleep(BEAT_SECONDS)
            store.add("told", 1)
            while not self.index and self._agreed["event"] != "lost" and store.add("told", 0) < len(self._heard):
                time.sleep(BEAT_SECONDS)
        except DistError:
            self._agreed = self._agreed or {"event": "lost", "message": "The first host is gone."}

    @property
    def interface(self) -> str | None:
        """The network interface through which this host and the others reach one another."""
        interfaces = psutil.net_if_addrs().items()
        return next((name for name, own in interfaces if any(x.address == self._own_address for x in own)), None)

    def end(self, ending: Ending) -> None:
        """The first ending that any host gives is the run's."""
        self._proposed = self._proposed or ending

    def ending(self) -> Ending | None:
        silent = any(time.monotonic() - when > SILENCE_SECONDS for _, when in list(self._heard.values()))
        if silent and not self._agreed:
            self._agreed = {"event": "lost", "message": f"A host has not been heard for {SILENCE_SECONDS} seconds."}
        return self._agreed

    def leave(self) -> None:
        """The first host keeps its store open until the others have read the ending."""
        if self._agreed and self._agreed["event"] != "lost":
            self._watcher.join(SILENCE_SECONDS)
