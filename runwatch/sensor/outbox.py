"""Events on their way out: from memory to the monitor, or else to the spool."""

import itertools
import logging
import secrets
import threading
import time
from collections import OrderedDict
from collections.abc import Iterable

import msgspec

from runwatch.sensor.connections import Event
from runwatch.sensor.spool import BATCH_BYTES, Spool
from runwatch.sensor.transports import AwayError, Transport

log = logging.getLogger("runwatch.sensor")

MEMORY_BYTES = 16 << 20
SPOOL_AFTER_S = 2.0
RETRY_S = 1.0
EXIT_WAIT_S = 3.0
# In order, bytes are charted in the minute of their sending. But a breach must not wait for long.
IN_ORDER_BYTES = 8 * BATCH_BYTES

Lines = dict[int, bytes]


class Outbox:
    """Only its own thread waits for the monitor. A line stays until it is sent or spooled."""

    def __init__(
        self, sensor: str, transport: Transport, spool: Spool, memory_bytes: int = MEMORY_BYTES
    ) -> None:
        self._sensor, self._transport, self._spool = sensor, transport, spool
        self._room = memory_bytes
        self._run, self._numbers = secrets.token_hex(6), itertools.count()
        self._lock = threading.Lock()
        self._waiting: OrderedDict[int, tuple[float, bytes]] = OrderedDict()
        self._heartbeat: tuple[float, bytes] | None = None
        self._lost = 0
        self._complaint: str | None = None
        self._failure: Exception | None = None
        self._woken, self._closing = threading.Event(), threading.Event()
        self._sender = threading.Thread(target=self._keep_sending, name="send", daemon=True)
        self._sender.start()

    def put(self, events: Iterable[Event]) -> None:
        for number, line in map(self._stamped, events):
            with self._lock:
                if len(line) <= self._room:
                    self._waiting[number] = time.monotonic(), line
                    self._room -= len(line)
                else:
                    if not self._lost:
                        log.warning("%s is full; events are being dropped", self._spool.folder)
                    self._lost += 1
            self._woken.set()

    def beat(self, heartbeat: Event) -> None:
        """It is never spooled: a late one would say nothing about the present."""
        self._heartbeat = time.monotonic(), self._stamped(heartbeat)[1]
        self._woken.set()

    def tend(self) -> None:
        """Spool what has waited too long. Raises if sending has failed for good."""
        if self._failure:
            raise self._failure
        self._spool_older_than(time.monotonic() - SPOOL_AFTER_S)

    def close(self) -> None:
        self._closing.set()
        self._woken.set()
        self._sender.join(EXIT_WAIT_S)
        self._spool_older_than(time.monotonic())
        with self._lock:
            lost = self._lost + len(self._waiting)
        if lost:
            log.warning("%d events were lost, for want of room in %s", lost, self._spool.folder)
            self._spool.add([self._gap(lost)], past_limit=True)
        if self._spool.size:
            log.warning("events wait in %s for the next start", self._spool.folder)

    def _stamped(self, event: Event) -> tuple[int, bytes]:
        number = next(self._numbers)
        given = {name: value for name, value in event.items() if value is not None}
        own = {"sensor": self._sensor, "id": f"{self._run}-{number}", "sees": "addresses"}
        return number, msgspec.json.encode(given | own) + b"\n"

    def _gap(self, lost: int) -> bytes:
        cause = "the sensor could not send, and its spool was full or could not be written"
        return self._stamped({"type": "gap", "ts": time.time(), "lost": lost, "cause": cause})[1]

    def _spool_older_than(self, moment: float) -> None:
        while lines := self._oldest(min(BATCH_BYTES, self._spool.limit - self._spool.size), moment):
            if not self._spool.add(list(lines.values())):
                return
            self._remove(lines)

    def _oldest(self, size: int, until: float) -> Lines:
        found = {}
        with self._lock:
            for number, (since, line) in self._waiting.items():
                size -= len(line)
                if size < 0 or since > until:
                    break
                found[number] = line
        return found

    def _remove(self, lines: Lines) -> None:
        with self._lock:
            for number, line in lines.items():
                if self._waiting.pop(number, None):
                    self._room += len(line)

    def _keep_sending(self) -> None:
        try:
            while True:
                is_last_chance = self._closing.is_set()
                self._woken.clear()
                is_away = not self._send_all()
                if is_last_chance:
                    return
                (self._closing if is_away else self._woken).wait(RETRY_S)
        except Exception as error:
            self._failure = error
        finally:
            self._transport.close()

    def _send_all(self) -> bool:
        try:
            while self._send_some():
                if self._complaint:
                    log.warning("sending to %s works again", self._transport.name)
                    self._complaint = None
        except AwayError as error:
            if str(error) != self._complaint:
                name, folder = self._transport.name, self._spool.folder
                log.warning("cannot send to %s (%s); events wait in %s", name, error, folder)
                self._complaint = str(error)
            return False
        return True

    def _send_some(self) -> bool:
        sent = self._send_heartbeat() | self._send_spooled()
        if not 0 < self._spool.size <= IN_ORDER_BYTES:
            sent |= self._send_fresh()
        return sent

    def _send_heartbeat(self) -> bool:
        heartbeat, self._heartbeat = self._heartbeat, None
        if heartbeat is None or heartbeat[0] < time.monotonic() - SPOOL_AFTER_S:
            return False
        self._transport.send(heartbeat[1])
        return True

    def _send_spooled(self) -> bool:
        if (path := self._spool.oldest()) is None:
            return False
        try:
            lines = self._spool.read(path)
        except OSError as error:
            cause = f"the sensor could not read {path}: {error.strerror}"
            lines = self._stamped({"type": "gap", "ts": time.time(), "cause": cause})[1]
        if lines:
            self._transport.send(lines)
        self._spool.remove(path)
        return True

    def _send_fresh(self) -> bool:
        if lines := self._oldest(BATCH_BYTES, time.monotonic()):
            self._transport.send(b"".join(lines.values()))
            self._remove(lines)
        if lost := self._lost:
            # As any other line from here on, so that a repeat has the same id.
            with self._lock:
                self._lost -= lost
                gap = self._gap(lost)
                self._waiting[next(self._numbers)] = time.monotonic(), gap
                self._room -= len(gap)
        return bool(lines or lost)
