"""The thread that runs the rules which take too long to run after every commit."""

import threading
import time
from collections.abc import Callable

from runwatch.scheduler import Worker

SHORTEST_REST_S = 0.1
LONGEST_REST_S = 30.0
LONGEST_WAIT_S = 60.0  # beyond that, for a backlog
# It rests this many times as long as it worked, which leaves the machine to intake and the page.
REST_FACTOR = 12
# Rest taken while nothing happens is saved, up to this much, so that a quiet monitor is prompt.
MOST_SAVED_S = 30.0
# A changed rule judges all that is stored, so a round can rightly take minutes.
STUCK_AFTER_S = 1800.0


class RuleLoop:
    def __init__(self, make_round: Callable[[], None], is_draining: Callable[[], bool]) -> None:
        self._is_draining = is_draining
        self._make_round = make_round
        self._roused = threading.Event()
        self._saved_s = MOST_SAVED_S
        self._worker = Worker(
            "rule loop", self._turn, "most rules are not running", stuck_after_s=STUCK_AFTER_S
        )

    @property
    def error(self) -> str | None:
        return self._worker.problem()

    def start(self) -> None:
        self._worker.start()

    def rouse(self) -> None:
        self._roused.set()
        self._worker.wake()

    def stop(self) -> None:
        """After one last round."""
        self._roused.set()
        self._worker.stop(last_step=self._make_round)

    def _turn(self) -> float:
        self._give_way()
        self._roused.clear()
        began = time.monotonic()
        self._make_round()
        owed_s = REST_FACTOR * (time.monotonic() - began) - self._saved_s
        rest_s = min(max(SHORTEST_REST_S, owed_s), LONGEST_REST_S)
        self._saved_s = min(max(0, rest_s - owed_s), MOST_SAVED_S)
        return rest_s

    def _give_way(self) -> None:
        """A round in the middle of a backlog slows it, and is soon out of date."""
        deadline = time.monotonic() + LONGEST_WAIT_S
        while self._is_draining() and time.monotonic() < deadline and not self._roused.wait(0.2):
            pass
