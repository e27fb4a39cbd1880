"""A cache that loads its values on background threads, so that a slow one delays nothing else."""

import logging
import math
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

from runwatch import words
from runwatch.scheduler import Schedule

log = logging.getLogger(__name__)

# How long a caller waits for a first value, or for a reload that the user asked for.
FIRST_WAIT_S = 1.5

Value = TypeVar("Value")


@dataclass(frozen=True)
class Refresh:
    """When a value is loaded again: once its data has changed or it is `max_age_s` old.

    `every_s`, `cost_factor` and `burst_s` limit how often, as in `Schedule`. A caller waits up to
    `wait_s` for the new value, and then gets the old one. An entry that nobody has asked for in
    `keep_s` is dropped.
    """

    max_age_s: float = math.inf
    every_s: float = 0
    cost_factor: float = 0
    burst_s: float = 0
    wait_s: float = 0
    keep_s: float = 10


class Entry(Generic[Value]):
    """If a load fails, the previous value stays."""

    def __init__(self, refresh: Refresh) -> None:
        self.expires = math.inf
        self._refresh = refresh
        self._schedule = Schedule(refresh.every_s, refresh.cost_factor, burst_s=refresh.burst_s)
        self._lock = threading.Lock()
        self._idle = threading.Event()
        self._idle.set()
        self._value: Value | None = None
        self._version: object = None
        self._must_reload = True
        self._began = self._wait_until = 0.0

    def update(
        self, load: Callable[[], Value], version: Callable[[], object], *, reload: bool = False
    ) -> None:
        """Starts a load if one is due. `version` returns something that changes with the data."""
        with self._lock:
            self._must_reload |= reload
            now = time.monotonic()
            if not self._idle.is_set() or not (self._must_reload or self._schedule.is_due(now)):
                return
            current = version()
            is_old = now - self._began >= self._refresh.max_age_s
            if self._must_reload or is_old or current != self._version:
                wait_s = max(self._refresh.wait_s, FIRST_WAIT_S if self._must_reload else 0)
                self._version, self._must_reload = current, False
                self._began, self._wait_until = now, now + wait_s
                self._idle.clear()
                threading.Thread(target=self._load, args=(load,), name="page", daemon=True).start()

    def get(self) -> Value | None:
        """None until the first load has ended."""
        self._idle.wait(max(0, self._wait_until - time.monotonic()))
        return self._value

    def _load(self, load: Callable[[], Value]) -> None:
        try:
            self._value = load()
        except Exception as error:
            log.error("the dashboard could not be updated: %s", words.failure(error))
        finally:
            self._schedule.record(self._began, time.monotonic())
            self._idle.set()


class Cache(Generic[Value]):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: dict[Hashable, Entry[Value]] = {}

    def entry(self, key: Hashable, refresh: Refresh) -> Entry[Value]:
        with self._lock:
            now = time.monotonic()
            self._entries = {k: entry for k, entry in self._entries.items() if entry.expires > now}
            if key not in self._entries:
                self._entries[key] = Entry(refresh)
            self._entries[key].expires = now + refresh.keep_s
            return self._entries[key]
