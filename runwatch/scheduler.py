"""One way to run a background thread, so that none can end or hang unnoticed."""

import logging
import threading
import time
import traceback
from collections.abc import Callable

from runwatch import words

log = logging.getLogger(__name__)

RETRY_S = 1.0
# One failure that the next turn mends is no fault.
FAULT_FAILURES = 2
# A turn that has gone on this long has got over the failure before it.
RECOVERED_S = 10.0

_running: set["Worker"] = set()


class Worker:
    """Takes turns until it is stopped. `turn` returns how many seconds to rest afterwards.

    Whatever a turn raises, there is another. `loss` says what does not happen meanwhile, and a
    turn that outlasts `patience_s` counts as stuck.
    """

    def __init__(
        self,
        name: str,
        turn: Callable[[], float],
        loss: str,
        *,
        patience_s: float = float("inf"),
        stopping: threading.Event | None = None,
    ) -> None:
        self.name, self.loss = name, loss
        self.stopping = stopping or threading.Event()
        self.thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._turn = turn
        self._patience_s = patience_s
        self._woken = threading.Event()
        self._began: float | None = None
        self._failures, self._cause = 0, ""

    def start(self) -> None:
        self.thread.start()
        _running.add(self)

    def wake(self) -> None:
        """Cut the rest short."""
        self._woken.set()

    def stop(
        self, patience_s: float | None = None, *, last_turn: Callable[[], object] | None = None
    ) -> None:
        """Waits for the turn to end. `last_turn` is then taken on the caller's thread."""
        _running.discard(self)
        self.stopping.set()
        self.wake()
        if self.thread.is_alive():
            self.thread.join(patience_s)
        try:
            if last_turn:
                last_turn()
        except Exception as error:  # the other workers have yet to be stopped
            log.error("the %s thread could not finish: %s", self.name, words.failure(error))

    def problem(self) -> str | None:
        if self not in _running or self.stopping.is_set():
            return None
        if not self.thread.is_alive():
            return f"the {self.name} thread has died; restart runwatch"
        began = self._began
        busy_s = 0 if began is None else time.monotonic() - began
        if busy_s > self._patience_s:
            return f"the {self.name} thread has been stuck for over {self._patience_s:,.0f} s"
        if self._failures >= FAULT_FAILURES and busy_s < RECOVERED_S:
            return f"the {self.name} thread keeps failing: {self._cause}"
        return None

    def _run(self) -> None:
        while not self.stopping.is_set():
            self._woken.clear()
            self._began = began = time.monotonic()
            try:
                rest_s = self._turn()
            except BaseException as error:  # a library may even raise SystemExit
                self._fail(error, is_fresh=time.monotonic() - began > RECOVERED_S)
                self.stopping.wait(RETRY_S)
            else:
                self._began, self._failures = None, 0
                if not self.stopping.is_set():
                    self._woken.wait(rest_s)

    def _fail(self, error: BaseException, *, is_fresh: bool) -> None:
        cause = words.failure(error)
        if cause != self._cause or not self._failures:
            details = error if log.isEnabledFor(logging.DEBUG) else None
            log.error(
                "the %s thread failed, and is restarted: %s", self.name, cause, exc_info=details
            )
        # A turn that ends by itself may always take long to fail.
        is_fresh &= self._patience_s == float("inf")
        self._began, self._cause = None, cause
        self._failures = 1 if is_fresh else self._failures + 1


class ThreadMonitor:
    """Finds every worker of this process, and hears of the death of its plain threads too."""

    def __init__(self) -> None:
        self._dead: dict[str, tuple[threading.Thread, str]] = {}
        self._former_hook = threading.excepthook

    def start(self) -> None:
        self._former_hook, threading.excepthook = threading.excepthook, self._note_death

    def stop(self) -> None:
        if threading.excepthook == self._note_death:
            threading.excepthook = self._former_hook

    def absent(self) -> dict[str, tuple[str, str]]:
        """For each thread that is not doing its work: what is lost, and why."""
        for thread in threading.enumerate():
            if thread is not self._dead.get(thread.name, (thread,))[0]:
                self._dead.pop(thread.name, None)  # its owner has replaced it
        found = {
            name: (f"the {name} thread has died; restart runwatch", cause)
            for name, (_, cause) in dict(self._dead).items()
        }
        return found | {w.name: (w.loss, why) for w in list(_running) if (why := w.problem())}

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
