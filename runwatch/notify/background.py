"""Run a call to the outside on its own thread, so that one that hangs holds up no other."""

import threading
from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta

# Socket timeouts do not stop a server that answers a byte at a time.
DEADLINE = timedelta(seconds=60)
# A call that is given up on cannot be ended, so only this many may hang for one peer.
MOST_HANGING = 8

_in_flight: Counter[str | None] = Counter()
_lock = threading.Lock()


class BackgroundCall:
    """`work` returns why it failed, or None. `peer` names whom it calls, if it is retried."""

    def __init__(
        self,
        work: Callable[[], str | None],
        now: datetime,
        on_done: Callable[[], None] = lambda: None,
        *,
        peer: str | None = None,
        deadline: timedelta = DEADLINE,
    ) -> None:
        self._began, self._deadline = now, deadline
        self._done = threading.Event()
        self.error: str | None = f"no answer within {deadline.seconds} s"
        self._peer = peer
        with _lock:
            if peer and _in_flight[peer] >= MOST_HANGING:
                self.error = f"{MOST_HANGING} earlier calls are still waiting for its answer"
                self._done.set()
                return
            _in_flight[peer] += 1
        threading.Thread(
            target=self._run, args=(work, on_done), name="outgoing call", daemon=True
        ).start()

    def is_over(self, now: datetime) -> bool:
        return self._done.is_set() or abs(now - self._began) >= self._deadline

    def wait(self, timeout_s: float) -> None:
        self._done.wait(timeout_s)

    def _run(self, work: Callable[[], str | None], on_done: Callable[[], None]) -> None:
        try:
            self.error = work()
        except BaseException as error:
            # Its message may quote the URL.
            self.error = f"sending raised {type(error).__name__}"
        with _lock:
            _in_flight[self._peer] -= 1
        self._done.set()
        on_done()
