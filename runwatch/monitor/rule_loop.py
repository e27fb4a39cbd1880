"""The thread that runs the rules which take too long to run after every commit."""

import threading
import time
from collections.abc import Callable

from runwatch.scheduler import Schedule, Worker

SHORTEST_WAIT_S = 0.1
LONGEST_BACKLOG_WAIT_S = 60.0
# A changed rule is evaluated on all stored events, so a pass can rightly take minutes.
STUCK_AFTER_S = 1800.0


class RuleLoop:
    def __init__(self, evaluate: Callable[[], None], is_draining: Callable[[], bool]) -> None:
        self._evaluate, self._is_draining = evaluate, is_draining
        # It leaves most of the machine to intake and the pages, and is prompt on a quiet monitor.
        self._schedule = Schedule(cost_factor=12, longest_s=30, burst_s=30)
        self._woken = threading.Event()
        self._worker = Worker(
            "rules", self._step, "most rules are not running", stuck_after_s=STUCK_AFTER_S
        )

    def start(self) -> None:
        self._worker.start()

    def wake(self) -> None:
        self._woken.set()
        self._worker.wake()

    def stop(self) -> None:
        """After one last pass."""
        self._woken.set()
        self._worker.stop(last_step=self._evaluate)

    def _step(self) -> float:
        # A pass in the middle of a backlog slows it down, and is soon out of date.
        deadline = time.monotonic() + LONGEST_BACKLOG_WAIT_S
        while self._is_draining() and time.monotonic() < deadline and not self._woken.wait(0.2):
            pass
        self._woken.clear()
        began = time.monotonic()
        self._evaluate()
        self._schedule.record(began, ended := time.monotonic())
        return max(SHORTEST_WAIT_S, self._schedule.wait_s(ended))
