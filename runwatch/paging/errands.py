"""Each call to the outside has a thread to itself, so that one that hangs holds up no other."""

import threading
from collections.abc import Callable
from datetime import datetime, timedelta

# Socket timeouts do not stop a server that answers a byte at a time.
DEADLINE = timedelta(seconds=60)


class Errand:
    """`work` returns why it failed, or None."""

    def __init__(
        self,
        work: Callable[[], str | None],
        now: datetime,
        on_done: Callable[[], None] = lambda: None,
    ) -> None:
        self._began = now
        self._done = threading.Event()
        self.error: str | None = f"no answer within {DEADLINE.seconds} s"
        threading.Thread(target=self._run, args=(work, on_done), name="page", daemon=True).start()

    def is_over(self, now: datetime) -> bool:
        return self._done.is_set() or now - self._began >= DEADLINE

    def wait(self, timeout_s: float) -> None:
        self._done.wait(timeout_s)

    def _run(self, work: Callable[[], str | None], on_done: Callable[[], None]) -> None:
        try:
            self.error = work()
        except Exception as error:
            # Its message may quote the URL.
            self.error = f"sending raised {type(error).__name__}"
        self._done.set()
        on_done()
