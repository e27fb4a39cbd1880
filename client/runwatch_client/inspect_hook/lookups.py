"""Slow questions, asked away from Inspect's event loop."""

import threading
from collections import deque
from collections.abc import Callable

AT_ONCE = 4


class Lookups:
    """Daemon threads, because an executor's would hold up the exit behind a hung engine."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[Callable[[], None]] = deque()
        self._threads = 0

    @property
    def busy(self) -> bool:
        return self._threads > 0

    def add(self, lookup: Callable[[], None]) -> None:
        """`lookup` must not raise."""
        with self._lock:
            self._waiting.append(lookup)
            if self._threads < AT_ONCE:
                threading.Thread(target=self._work, name="runwatch-lookup", daemon=True).start()
                self._threads += 1

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._threads -= 1
                    return
                lookup = self._waiting.popleft()
            lookup()
