"""All periodic work: `Schedule` says when a task is due, and `Worker` runs one on a thread."""

import logging
import math
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass

from runwatch import words

log = logging.getLogger(__name__)

RETRY_S = 1.0
# One failure that the first retry fixes is not reported.
FAULT_FAILURES = 2
# A step that has run this long has recovered from the failure before it.
RECOVERED_S = 10.0

_running: set["Worker"] = set()


@dataclass
class Schedule:
    """A token bucket over running time, so that a slow task cannot take the whole machine.

    Each run is followed by a wait of `cost_factor` times its duration, between `every_s` and
    `longest_s`. Up to `burst_s` of waiting may be put off, so a task is prompt after a quiet time.
    Times are readings of `time.monotonic`.
    """

    every_s: float = 0
    cost_factor: float = 0
    longest_s: float = math.inf
    burst_s: float = 0
    _repaid_at: float = -math.inf

    def record(self, began: float, ended: float) -> None:
        took_s = ended - began
        wait_s = max(self.every_s, self.cost_factor * took_s)
        repaid_at = max(self._repaid_at, began) + took_s + wait_s
        self._repaid_at = min(repaid_at, ended + self.longest_s + self.burst_s)

    def wait_s(self, now: float) -> float:
        return max(0, self._repaid_at - self.burst_s - now)

    def is_due(self, now: float) -> bool:
        return not self.wait_s(now)


class Worker:
    """Calls `step` until it is stopped. `step` returns how many seconds to wait afterwards.

    A step that raises is retried. `impact` says what does not happen while the worker is failing,
    or has been in one step for more than `stuck_after_s`.
    """

    def __init__(
        self,
        name: str,
        step: Callable[[], float],
        impact: str,
        *,
        stuck_after_s: float = math.inf,
        stopping: threading.Event | None = None,
    ) -> None:
        self.name, self.impact = name, impact
        self.stopping = stopping or threading.Event()
        self.thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._step = step
        self._stuck_after_s = stuck_after_s
        self._woken = threading.Event()
        self._began: float | None = None
        self._failures, self._cause = 0, ""

    def start(self) -> None:
        self.thread.start()
        _running.add(self)

    def wake(self) -> None:
        """Cut the wait short."""
        self._woken.set()

    def stop(
        self, timeout_s: float | None = None, *, last_step: Callable[[], object] | None = None
    ) -> None:
        """Waits for the step to end. `last_step` then runs on the caller's thread."""
        _running.discard(self)
        self.stopping.set()
        self.wake()
        if self.thread.is_alive():
            self.thread.join(timeout_s)
        try:
            if last_step:
                last_step()
        except Exception as error:  # the other workers have yet to be stopped
            log.error("the %s thread could not finish: %s", self.name, words.failure(error))

    def problem(self) -> str | None:
        if self not in _running or self.stopping.is_set():
            return None
        if not self.thread.is_alive():
            return f"the {self.name} thread has died; restart runwatch"
        began = self._began
        busy_s = 0 if began is None else time.monotonic() - began
        if busy_s > self._stuck_after_s:
            return f"the {self.name} thread has been stuck for over {self._stuck_after_s:,.0f} s"
        if self._failures >= FAULT_FAILURES and busy_s < RECOVERED_S:
            return f"the {self.name} thread keeps failing: {self._cause}"
        return None

    def _run(self) -> None:
        while not self.stopping.is_set():
            self._woken.clear()
            self._began = began = time.monotonic()
            try:
                wait_s = self._step()
            except BaseException as error:  # a library may even raise SystemExit
                self._fail(error, had_recovered=time.monotonic() - began > RECOVERED_S)
                self.stopping.wait(RETRY_S)
            else:
                self._began, self._failures = None, 0
                if not self.stopping.is_set():
                    self._woken.wait(wait_s)

    def _fail(self, error: BaseException, *, had_recovered: bool) -> None:
        cause = words.failure(error)
        if cause != self._cause or not self._failures:
            details = error if log.isEnabledFor(logging.DEBUG) else None
            log.error(
                "the %s thread failed, and is restarted: %s", self.name, cause, exc_info=details
            )
        # A long step shows recovery only where steps are meant to be long.
        had_recovered &= self._stuck_after_s == math.inf
        self._began, self._cause = None, cause
        self._failures = 1 if had_recovered else self._failures + 1


class ThreadMonitor:
    """Checks every worker of this process, and notices the death of its plain threads too."""

    def __init__(self) -> None:
        self._dead: dict[str, tuple[threading.Thread, str]] = {}
        self._former_hook = threading.excepthook

    def start(self) -> None:
        self._former_hook, threading.excepthook = threading.excepthook, self._note_death

    def stop(self) -> None:
        if threading.excepthook == self._note_death:
            threading.excepthook = self._former_hook

    def failing(self) -> dict[str, tuple[str, str]]:
        """For each thread that is not doing its work: the impact, and the cause."""
        for thread in threading.enumerate():
            if thread is not self._dead.get(thread.name, (thread,))[0]:
                self._dead.pop(thread.name, None)  # its owner has replaced it
        found = {
            name: (f"the {name} thread has died; restart runwatch", cause)
            for name, (_, cause) in dict(self._dead).items()
        }
        return found | {w.name: (w.impact, why) for w in list(_running) if (why := w.problem())}

    def _note_death(self, death: threading.ExceptHookArgs) -> None:
        modules = (
            f.f_globals.get("__name__", "") for f, _ in traceback.walk_tb(death.exc_traceback)
        )
        entry = next((name for name in modules if name != "threading"), "")
        # The dashboard makes a thread for each view, and the viewer sees its failure.
        is_ours = entry.startswith("runwatch.") and not entry.startswith("runwatch.dashboard.")
        if death.thread and death.exc_value and is_ours:
            self._dead[death.thread.name] = death.thread, words.failure(death.exc_value)
        self._former_hook(death)


def backoff_s(earlier_failures: int, longest_s: float = 60) -> float:
    """Exponential, from one second. Most retries are stored or polled, so nothing sleeps here."""
    return min(2.0 ** min(earlier_failures, 16), longest_s)
