"""The sensor's life: start, watch, stop, and say what was missed in between."""

import json
import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from runwatch.sensor.connections import Connections, Event
from runwatch.sensor.conntrack import find_program
from runwatch.sensor.errors import SensorError
from runwatch.sensor.folder import Memory, own_folder, recall, remember
from runwatch.sensor.outbox import Outbox
from runwatch.sensor.spool import Spool
from runwatch.sensor.table import Network, Table
from runwatch.sensor.transports import AwayError, Transport

log = logging.getLogger("runwatch.sensor")

# Three of these fit in the shortest silence for which the monitor raises `blind`.
HEARTBEAT_S = 3.0
# An answered connection stays in the table at least this long, so a shorter pause misses none.
LINGER_S = 10
LAST_LISTING_S = 3.0


@dataclass(frozen=True)
class Settings:
    name: str
    networks: Sequence[Network]
    interval_s: float
    spool: Path | None
    spool_bytes: int


def watch(settings: Settings, transport: Transport, is_stopping: Callable[[], bool]) -> None:
    """It does not sign off as it stops: the sandboxes may go on, and the monitor must say so."""
    program = find_program()
    with own_folder(settings.spool, settings.name) as folder:
        memory = recall(folder)
        connections = Connections(memory.connections if memory else None)
        with closing(Table(program, settings.networks, settings.interval_s, connections)) as table:
            table.open()
            watched = ", ".join(map(str, settings.networks))
            log.info("%s is watching %s, and writing to %s", settings.name, watched, transport.name)
            spool = Spool(folder, settings.spool_bytes)
            with closing(Outbox(settings.name, transport, spool)) as outbox:
                outbox.put(_absence(memory, time.time()))
                sensor = _Sensor(settings, folder, table, connections, outbox)
                while not is_stopping():
                    sensor.turn()
                sensor.finish()
            remember(folder, Memory(time.time(), True, connections.known()))


def sign_off(settings: Settings, transport: Transport) -> None:
    """Send what is left, and tell the monitor to expect no more."""
    with own_folder(settings.spool, settings.name) as folder, closing(transport):
        spool = Spool(folder, settings.spool_bytes)
        last = {"type": "heartbeat", "ts": time.time(), "sensor": settings.name, "last": True}
        try:
            while path := spool.oldest():
                if lines := spool.read(path):
                    transport.send(lines)
                spool.remove(path)
            transport.send(json.dumps(last).encode() + b"\n")
        except AwayError as error:
            raise SensorError(f"cannot send to {transport.name}: {error}") from None
        if memory := recall(folder):
            memory.signed_off = True
            remember(folder, memory)


class _Sensor:
    def __init__(
        self,
        settings: Settings,
        folder: Path,
        table: Table,
        connections: Connections,
        outbox: Outbox,
    ) -> None:
        self._folder, self._table = folder, table
        self._connections, self._outbox = connections, outbox
        self._heartbeat = {
            "type": "heartbeat",
            "interval_s": HEARTBEAT_S,
            "watch": list(map(str, settings.networks)),
        }
        self._beat_at = 0.0
        self._remembered = -1

    def turn(self) -> None:
        table = self._table
        table.turn()
        now = time.time()
        if table.listings != self._remembered:
            self._remembered = table.listings
            remember(self._folder, Memory(now, False, self._connections.known()))
        if time.monotonic() >= self._beat_at:
            self._beat_at = time.monotonic() + HEARTBEAT_S
            if table.is_in_sight():
                self._outbox.beat({**self._heartbeat, "ts": now})
        self._outbox.put([*table.gaps(), *self._connections.events(now)])
        self._outbox.tend()

    def finish(self) -> None:
        """Count the bytes once more, and wait for no more answers."""
        wanted, deadline = self._table.list_now(), time.monotonic() + LAST_LISTING_S
        while self._table.listings < wanted and time.monotonic() < deadline:
            self.turn()
        self._outbox.put(self._connections.events(math.inf))


def _absence(memory: Memory | None, now: float) -> list[Event]:
    if memory is None or memory.signed_off:
        return []
    if memory.stopped_cleanly and now - memory.saved < LINGER_S:
        return []
    how = "was stopped" if memory.stopped_cleanly else "died, with what it had not yet sent"
    cause = f"the sensor {how}, and saw nothing for {max(now - memory.saved, 0):,.0f} s"
    return [{"type": "gap", "ts": now, "cause": cause}]
