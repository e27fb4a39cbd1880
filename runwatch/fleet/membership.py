"""Track the fleet's members, and how long each has been silent.

Silence counts only between heartbeats that do come, the overview's own among them. So time for
which the brokers or the overview were down is not counted, and no sender's clock matters.
Every `clock` is monotonic.
"""

import math
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import islice

from runwatch import words
from runwatch.fleet.assignments import share_problems
from runwatch.fleet.health import problems_of
from runwatch.fleet.messages import (
    REPEAT_EVERY,
    Alert,
    Alerts,
    BadMessageError,
    Heartbeat,
    Message,
    Runs,
    decoded,
)
from runwatch.fleet.overview import TONES, WORST_FIRST, MonitorStatus, Overview, Problem, State
from runwatch.policy.fleet import FEWEST_MISSED_HEARTBEATS, FleetSettings

MOST_MONITORS = 500
MOST_SHARE_PROBLEMS = 10
BAD_MESSAGE_WARNS_S = 600

_DOWN = ("dead", "stopped", "abandoned")


@dataclass
class Entry:
    name: str
    heartbeat: Heartbeat | None = None
    heard: datetime | None = None
    silent_s: float = 0
    stopped_s: float = 0
    alerts: tuple[Alert, ...] = ()
    runs: Runs | None = None
    is_proven: bool = False  # heard since the last break in listening
    duplicate_for_s: float = 0
    latest: dict[type[Message], Message] = field(default_factory=dict)
    former: deque[str] = field(default_factory=lambda: deque(maxlen=8))

    def timeout_s(self, fleet: FleetSettings) -> float:
        every_s = self.heartbeat.every_s if self.heartbeat else 0
        return max(fleet.silent_after_s, FEWEST_MISSED_HEARTBEATS * every_s)

    def state(self, fleet: FleetSettings, *, is_listening: bool = True) -> State:
        beat, timeout_s = self.heartbeat, self.timeout_s(fleet)
        if beat and beat.stopped:
            return "abandoned" if self.stopped_s > fleet.restart_within_s else "stopped"
        if self.silent_s > timeout_s:
            return "dead" if beat else "missing"
        if beat and beat.problem:
            return "failing"
        if not (beat and self.is_proven and is_listening):
            return "unknown"
        return "late" if self.silent_s > timeout_s / 2 else "troubled" if beat.trouble else "up"


class Membership:
    """One thread feeds it, and any may ask for the overview."""

    def __init__(self, remembered: Iterable[Entry], clock: float) -> None:
        self._entries = {entry.name: entry for entry in remembered}
        self._heard_now: set[str] = set()
        self._heard_at = self._bad_at = -math.inf
        self._bad, self._is_bad_now = 0, False
        self._last_bad: str | None = None
        self._lock = threading.Lock()
        # What others see changes only between rounds, or a replay of the topic would flicker by.
        self.entries = [replace(entry) for entry in self._entries.values()]
        self._assignment_problems: list[Problem] | None = None
        self._counted_at = clock

    def idle(self, clock: float) -> None:
        """Nobody has asked for an overview, so hearing nothing is no fault."""
        self._counted_at = clock

    def receive(
        self, key: bytes | None, value: bytes | None, age_s: float, fleet: FleetSettings,
        now: datetime,
    ) -> None:  # fmt: skip
        """`age_s` is the longest that the message can have been on the topic."""
        if value is None:  # somebody is clearing a key out of a compacted topic
            return
        is_fresh = age_s <= fleet.silent_after_s / 2
        try:
            message = decoded(key, value)
            entry = self._entry_for(message, fleet)
        except BadMessageError as error:
            self._bad, self._last_bad = self._bad + 1, words.visible(str(error))
            self._is_bad_now |= is_fresh
            return
        if not is_fresh and entry.heartbeat and _is_history(message, entry.heartbeat):
            return
        # A key moves while its partition has no leader, so its older message may be read last.
        known = entry.latest.get(type(message))
        if known and _is_older(message, known, is_fresh=is_fresh):
            return
        entry.latest[type(message)] = message
        if isinstance(message, Alerts):
            entry.alerts = message.alerts
        elif isinstance(message, Runs):
            entry.runs = message
        else:
            self._take_heartbeat(entry, message, is_fresh, fleet, now)

    def end_round(self, fleet: FleetSettings, clock: float) -> None:
        """The topic has been read to its end."""
        for name in fleet.expect:
            self._entries.setdefault(name, Entry(name))
        if self._heard_now:
            self._count_silence(fleet, clock)
        if self._is_bad_now:
            self._bad_at, self._is_bad_now = clock, False
        self._entries = {n: it for n, it in self._entries.items() if not _is_gone(it, fleet)}
        settled = [replace(entry) for entry in self._entries.values()]
        assignment_problems = _assignment_problems(settled, fleet)
        with self._lock:
            self.entries, self._assignment_problems = settled, assignment_problems

    def overview(self, fleet: FleetSettings, clock: float, error: str | None = None) -> Overview:
        """`error` is why the topic cannot be read, if that is known."""
        with self._lock:
            entries = [entry for entry in self.entries if _is_shown(entry, fleet)]
            if self._assignment_problems is None:
                self._assignment_problems = _assignment_problems(entries, fleet)
            assignment_problems = self._assignment_problems
        lapse_s, unheard = clock - self._counted_at, None
        if error or lapse_s > fleet.silent_after_s / 2:
            unheard = error or f"no heartbeat comes on {fleet.topic}, not even this monitor's own"
        entries += map(Entry, set(fleet.expect) - {entry.name for entry in entries})
        monitors = sorted(
            (_status(entry, fleet, is_listening=not unheard) for entry in entries),
            key=lambda it: (*map(WORST_FIRST.index, (it.tone, TONES[it.state])), it.name),
        )
        problems = [
            *self._own_problems(unheard if lapse_s > fleet.silent_after_s else None, clock),
            *(problem for monitor in monitors for problem in problems_of(monitor)),
            *assignment_problems,
        ]
        problems.sort(key=lambda problem: problem.severity != "critical")
        return Overview(
            fleet.name or "", tuple(monitors), tuple(problems), unheard, self._bad, self._last_bad
        )

    def _entry_for(self, message: Message, fleet: FleetSettings) -> Entry:
        name = message.monitor
        if name not in self._entries:
            if len(self._entries) >= MOST_MONITORS and name not in (fleet.name, *fleet.expect):
                raise BadMessageError(f"{name} is one more than the {MOST_MONITORS} monitors kept")
            self._entries[name] = Entry(name)
        return self._entries[name]

    def _take_heartbeat(
        self, entry: Entry, beat: Heartbeat, is_fresh: bool, fleet: FleetSettings, now: datetime
    ) -> None:
        last = entry.heartbeat
        if last and last.instance == beat.instance and beat.sequence <= last.sequence:
            return
        if is_fresh:
            # A restart brings a new instance. An earlier one returns only if two share the name.
            if last and last.instance != beat.instance:
                if beat.instance in entry.former:
                    entry.duplicate_for_s = entry.timeout_s(fleet)
                entry.former.append(last.instance)
            entry.heard = now
            self._heard_now.add(entry.name)
        entry.heartbeat = beat

    def _count_silence(self, fleet: FleetSettings, clock: float) -> None:
        step_s, self._heard_at = clock - self._heard_at, clock
        if is_unbroken := step_s <= fleet.silent_after_s / 2:
            self._counted_at = clock
        else:
            step_s = 0
        for entry in self._entries.values():
            is_heard = entry.name in self._heard_now
            is_stopped = bool(entry.heartbeat and entry.heartbeat.stopped)
            entry.is_proven = is_heard or (entry.is_proven and is_unbroken)
            entry.silent_s = 0 if is_heard or is_stopped else entry.silent_s + step_s
            entry.stopped_s = entry.stopped_s + step_s if is_stopped else 0
            entry.duplicate_for_s = max(0, entry.duplicate_for_s - step_s)
        self._heard_now.clear()

    def _own_problems(self, unheard: str | None, clock: float) -> Iterator[Problem]:
        if unheard:
            detail = f"{unheard}. The monitors may be well, but a death would go unnoticed."
            title = "the fleet cannot be seen: its brokers or its topic are down"
            yield Problem("unheard", "critical", title, detail)
        if clock - self._bad_at < BAD_MESSAGE_WARNS_S:
            title = "messages on the fleet's topic are being refused"
            yield Problem("refused", "warning", title, f"The latest: {self._last_bad}")


def _is_history(message: Message, known: Heartbeat) -> bool:
    """The start of a long topic must not undo what is remembered. Both times are the sender's."""
    lasts_s = 0 if isinstance(message, Heartbeat) else 2 * REPEAT_EVERY * known.every_s
    return (known.sent - message.sent).total_seconds() > lasts_s


def _is_older(message: Message, known: Message, *, is_fresh: bool) -> bool:
    if message.instance == known.instance:
        return message.sequence < known.sequence
    return not is_fresh and message.sent < known.sent


def _is_gone(entry: Entry, fleet: FleetSettings) -> bool:
    if entry.heartbeat is None:  # its other keys may be read before its heartbeat
        return entry.name not in fleet.expect and entry.state(fleet) == "missing"
    return fleet.retires(entry.name) and not _is_shown(entry, fleet)


def _is_shown(entry: Entry, fleet: FleetSettings) -> bool:
    """A retired monitor is shown for as long as it speaks, so that its alerts are not hidden."""
    if fleet.retires(entry.name):
        return entry.is_proven and entry.state(fleet) not in _DOWN
    return bool(entry.heartbeat) or entry.name in fleet.expect


def _status(entry: Entry, fleet: FleetSettings, *, is_listening: bool) -> MonitorStatus:
    state = entry.state(fleet, is_listening=is_listening)
    if entry.name == fleet.name and state in (*_DOWN, "missing", "failing"):
        state = "unknown"  # that is its message from before a restart, or it has its own alert
    return MonitorStatus(
        entry.name, state, entry.heard, entry.heartbeat, entry.alerts, entry.runs,
        has_duplicate=entry.duplicate_for_s > 0, is_retired=fleet.retires(entry.name),
    )  # fmt: skip


def _assignment_problems(entries: list[Entry], fleet: FleetSettings) -> list[Problem]:
    shares = {entry.name: entry.heartbeat.shares for entry in entries if entry.heartbeat}
    down = {entry.name for entry in entries if entry.state(fleet) in _DOWN}
    found = islice(share_problems(shares, down), MOST_SHARE_PROBLEMS)
    return [Problem(key, "warning", words.visible(title), detail) for key, title, detail in found]
