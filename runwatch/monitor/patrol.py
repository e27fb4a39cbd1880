"""The thread that runs the rules which take too long to run after every commit."""

import logging
import threading
import time
from collections.abc import Callable

from runwatch import words

log = logging.getLogger(__name__)

SHORTEST_REST_S = 0.1
LONGEST_REST_S = 30.0
LONGEST_WAIT_S = 60.0  # beyond that, for a backlog
# It rests this many times as long as it worked, which leaves the machine to intake and the page.
REST_FACTOR = 12
# Rest taken while nothing happens is saved, up to this much, so that a quiet monitor is prompt.
MOST_SAVED_S = 30.0


class Patrol:
    def __init__(self, make_round: Callable[[], None], is_draining: Callable[[], bool]) -> None:
        self._is_draining = is_draining
        self._make_round = make_round
        self._stopping = threading.Event()
        self._roused = threading.Event()
        self._thread = threading.Thread(target=self._run, name="patrol", daemon=True)
        self.error: str | None = None

    def start(self) -> None:
        self._thread.start()

    def rouse(self) -> None:
        self._roused.set()

    def stop(self) -> None:
        """After one last round."""
        self._stopping.set()
        self.rouse()
        self._thread.join()

    def _run(self) -> None:
        saved_s, rest_s = MOST_SAVED_S, 0.0
        while not (self._roused.wait(rest_s) and self._stopping.is_set()):
            self._give_way()
            self._roused.clear()
            began = time.monotonic()
            self._round()
            owed_s = REST_FACTOR * (time.monotonic() - began) - saved_s
            rest_s = min(max(SHORTEST_REST_S, owed_s), LONGEST_REST_S)
            saved_s = min(max(0, rest_s - owed_s), MOST_SAVED_S)
            if self._stopping.is_set():
                break
        self._round()

    def _give_way(self) -> None:
        """A round in the middle of a backlog slows it, and is soon out of date."""
        deadline = time.monotonic() + LONGEST_WAIT_S
        while self._is_draining() and time.monotonic() < deadline and not self._roused.wait(0.2):
            pass

    def _round(self) -> None:
        try:
            self._make_round()
        except Exception as error:
            cause = f"the rules cannot run: {words.first_line(error)}"
            if cause != self.error:
                log.error("%s", cause)
            self.error = cause
        else:
            self.error = None
