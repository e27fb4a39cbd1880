"""The events that wait in memory, and the counts of what became of each."""

import itertools
import math
import threading
import time
from collections import Counter, OrderedDict
from dataclasses import dataclass

from .encoding import encode
from .identity import Event, Identity
from .journal import Journal

REPORT_BYTES = 65_536

Lines = dict[int, bytes]


@dataclass(frozen=True)
class Counts:
    """Events since the client started, in this process."""

    waiting: int = 0  # in memory now
    sent: int = 0  # taken by the monitor or the broker, repeats and heartbeats included
    spooled: int = 0  # moved to disk, whether or not sent since
    dropped: int = 0  # lost for good
    rejected: int = 0  # sent, and found unreadable by the monitor


class Buffer:
    """A line stays here until it is sent or spooled, so a request that hangs can lose none.

    Reports are the client's own events: gaps, and its sign-off. No size limit applies to them.
    """

    def __init__(self, limit: int, journal: Journal, identity: Identity) -> None:
        self._identity = identity
        self.limit = limit
        self.journal = journal
        self.size = 0
        self.latest_cause = ""
        self._lock = threading.RLock()
        self._keys = itertools.count()
        self._events: OrderedDict[int, tuple[float, bytes]] = OrderedDict()
        self._reports: Lines = {}
        self._unreported: Counter[str] = Counter()
        self._totals: Counter[str] = Counter()

    def add(self, line: bytes) -> None:
        with self._lock:
            if self.size + len(line) > self.limit:
                self.lose(1, "the client's memory was full, and its spool could take no more")
                return
            key = next(self._keys)
            self._events[key] = (time.monotonic(), line)
            self.size += len(line)
            self.journal.append(key, line)

    def oldest(self, size: int) -> Lines:
        """Up to `size` bytes of events, or the first alone if it is larger."""
        found: Lines = {}
        with self._lock:
            for key, (_, line) in self._events.items():
                size -= len(line)
                if size < 0 and found:
                    break
                found[key] = line
        return found

    def waited_s(self) -> float:
        with self._lock:
            first = next(iter(self._events.values()), None)
        return time.monotonic() - first[0] if first else 0

    def remove(self, lines: Lines) -> None:
        with self._lock:
            for key in lines:
                self._reports.pop(key, None)
                if event := self._events.pop(key, None):
                    self.size -= len(event[1])
            self.journal.discard_before(next(iter(self._events), math.inf))

    def abandon(self, cause: str) -> None:
        with self._lock:
            if self._events:
                self.lose(len(self._events), cause)
            self._events.clear()
            self.size = 0
            self.journal.discard_before(math.inf)

    def lose(self, count: int, cause: str) -> None:
        with self._lock:
            self._unreported[cause] += count
            self._totals["dropped"] += count
            self.latest_cause = cause

    def count(self, **counts: int) -> None:
        with self._lock:
            self._totals.update(counts)

    def add_report(self, event: Event) -> None:
        with self._lock:
            self._reports[next(self._keys)] = encode(self._identity.stamp(event), REPORT_BYTES)

    def report_losses(self) -> None:
        with self._lock:
            if self._unreported:
                lost, cause = self._unreported.total(), "; ".join(self._unreported)
                self.add_report({"type": "gap", "lost": lost, "cause": cause})
                self._unreported.clear()

    def reports(self) -> Lines:
        """Losses add up while an earlier report waits, so reports cannot pile up."""
        with self._lock:
            if not self._reports:
                self.report_losses()
            return dict(self._reports)

    def counts(self) -> Counts:
        with self._lock:
            return Counts(waiting=len(self._events), **self._totals)
