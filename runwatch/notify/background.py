"""Each call to the outside has a thread to itself, so that one that hangs holds up no other."""

import threading
from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta

# Socket timeouts do not stop a server that answers a byte at a time.
DEADLINE = timedelta(seconds=60)
# A call that is given up on cannot be ended, so only this many may hang on one line.
MOST_HANGING = 8

_under_way: Counter[str | None] = Counter()
_counting = threading.Lock()


class BackgroundCall:
    """`work` returns why it failed, or None. `line` names whom it calls, where it is retried."""

    def __init__(
        self,
        work: Callable[[], str | None],
        now: datetime,
        on_done: Callable[[], None] = lambda: None,
        *,
        line: str | None = None,
    ) -> None:
        self._began = now
        self._done = threading.Event()
        self.error: str | None = f"no answer within {DEADLINE.seconds} s"
        self._line = line
        with _counting:
            if line and _under_way[line] >= MOST_HANGING:
                self.error = f"{MOST_HANGING} earlier calls are still waiting for its answer"
                self._done.set()
                return
            _under_way[line] += 1
        threading.Thread(target=self._run, args=(work, on_done), name="page", daemon=True).start()

    def is_over(self, now: datetime) -> bool:
        return self._done.is_set() or abs(now - self._began) >= DEADLINE

    def wait(self, timeout_s: float) -> None:
        self._done.wait(timeout_s)

    def _run(self, work: Callable[[], str | None], on_done: Callable[[], None]) -> None:
        try:
            self.error = work()
        except BaseException as error:
            # Its message may quote the URL.
            self.error = f"sending raised {type(error).__name__}"
        with _counting:
            _under_way[self._line] -= 1
        self._done.set()
        on_done()
