"""Turn entries into `network` events: one flow for each connection, with running totals."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import ip_address
from itertools import takewhile
from typing import Any, NamedTuple

from runwatch.sensor.entries import Entry

Event = dict[str, Any]

# Long enough for the answer to a SYN that had to be sent again, which Linux does after 1 s.
ANSWER_WAIT_S = 2.0
# The lookup's answer comes through another log. Ahead of it, an allowed name would be a breach.
HEAD_START_S = 0.5
# Past this, packets that nobody answers may well be arriving. The log formats use the same bound.
ONE_WAY_BYTES = 16_000
# A listing is no snapshot, and can pass over an entry while the table changes.
MISSES = 2
# A listing can show a connection just before the event of its opening is read.
OVERTAKING_S = 2.0


class SavedFlow(NamedTuple):
    """What a restarted sensor needs in order to go on with a flow, and not count it again."""

    flow: str
    opened: float
    packets: int


@dataclass(slots=True)
class _Connection:
    flow: str
    opened: float
    entry: Entry
    listed_at: float | None  # when a listing found it, if no event had
    last_seen: float
    answered: bool = False
    packets: int = 0
    payloads: tuple[int, int] | None = None
    reported: tuple[str, tuple[int, int] | None] | None = None
    misses: int = 0

    def verdict(self) -> str:
        if self.answered:
            return "allowed"
        is_large = self.payloads is not None and self.payloads[0] > ONE_WAY_BYTES
        may_have_arrived = is_large and not ip_address(self.entry.dest_ip).is_multicast
        return "unknown" if may_have_arrived else "failed"


class Connections:
    """Events and listings overlap, and either can miss what the other shows."""

    def __init__(self, saved: Mapping[str, SavedFlow] | None = None) -> None:
        self._saved = dict(saved or {})
        self._open: dict[str, _Connection] = {}
        self._undecided: dict[str, _Connection] = {}
        self._ended: set[str] = set()  # since the present listing began
        self._listing_began = 0.0
        self._events: list[Event] = []

    def update(self, entry: Entry, now: float) -> None:
        """Take in a change, or a row of the present listing."""
        if entry.change is None and entry.key in self._ended:
            return
        at = entry.at or now
        connection = self._open.get(entry.key)
        if connection and _is_successor(entry, connection, at):
            self._end(connection)
            connection = None
        connection = connection or self._begin(entry, at)
        connection.last_seen, connection.misses = now, 0
        connection.answered |= entry.answered
        if entry.sent:
            connection.packets, connection.payloads = entry.sent.packets, entry.payloads()
        if entry.change == "DESTROY":
            self._ended.add(entry.key)
            self._end(connection)
        elif connection.answered or connection.reported:
            self._report(connection)

    def begin_listing(self, now: float) -> None:
        self._listing_began = now
        self._ended.clear()

    def end_listing(self) -> None:
        """Drop what has left the table. An entry that predates the sensor ends with no event."""
        self._saved.clear()
        for connection in list(self._open.values()):
            connection.misses += connection.last_seen < self._listing_began
            if connection.misses >= MISSES:
                self._end(connection)

    def events(self, now: float) -> list[Event]:
        """The events that have become ready since the last call."""
        # Either way round, so that a clock that is set back holds nothing up.
        waited = takewhile(
            lambda each: abs(now - each.opened) >= ANSWER_WAIT_S, self._undecided.values()
        )
        for connection in list(waited):
            self._report(connection)
        events = self._events
        self._events = [event for event in events if abs(now - event["ts"]) < HEAD_START_S]
        return [event for event in events if abs(now - event["ts"]) >= HEAD_START_S]

    def saved_flows(self) -> dict[str, SavedFlow]:
        return self._saved | {
            key: SavedFlow(each.flow, each.opened, each.packets) for key, each in self._open.items()
        }

    def _begin(self, entry: Entry, at: float) -> _Connection:
        known = self._saved.pop(entry.key, None)
        if not known or entry.change == "NEW" or _has_fewer(entry, known.packets):
            # The kernel's id is a hash of sockets and a memory address, and both get reused.
            known = SavedFlow(secrets.token_hex(8), at - (entry.age_s or 0), 0)
        listed_at = None if entry.change else at
        connection = _Connection(known.flow, known.opened, entry, listed_at, at)
        self._open[entry.key] = self._undecided[entry.key] = connection
        return connection

    def _end(self, connection: _Connection) -> None:
        self._report(connection)
        del self._open[connection.entry.key]

    def _report(self, connection: _Connection) -> None:
        entry, verdict = connection.entry, connection.verdict()
        self._undecided.pop(entry.key, None)
        # Each repeated SYN would be a change, and the bytes of an attempt count for nothing.
        current = verdict, None if verdict == "failed" else connection.payloads
        if current == connection.reported:
            return
        connection.reported = current
        bytes_out, bytes_in = current[1] or (None, None)
        asked_ip, asked_port = entry.asked or (None, None)
        self._events.append(
            {
                "type": "network",
                "ts": connection.opened,
                "end_ts": max(connection.opened, connection.last_seen) if current[1] else None,
                "flow": connection.flow,
                "verdict": verdict,
                "proto": entry.proto,
                "src_ip": entry.src_ip,
                "src_port": entry.src_port,
                "dest_ip": entry.dest_ip,
                "dest_port": entry.dest_port,
                "bytes_out": bytes_out,
                "bytes_in": bytes_in,
                "asked_ip": asked_ip,
                "asked_port": asked_port,
            }
        )


def _is_successor(entry: Entry, connection: _Connection, at: float) -> bool:
    """Whether the key has passed to a new connection, and the end of the old one was missed."""
    if entry.change == "NEW":
        return connection.listed_at is None or at > connection.listed_at + OVERTAKING_S
    # A listing can be ahead of an event, so only one listing is compared with another.
    return entry.change is None and _has_fewer(entry, connection.packets)


def _has_fewer(entry: Entry, packets: int) -> bool:
    return entry.sent is not None and entry.sent.packets < packets
