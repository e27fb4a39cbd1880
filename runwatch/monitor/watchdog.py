"""Watch the monitor's own threads and its database, and say when they fail."""

import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from runwatch import words
from runwatch.alerts.engine import Fault
from runwatch.consumers.source import Health
from runwatch.monitor.restart import Restart, inherited
from runwatch.monitor.writer import Writer
from runwatch.notify.notifier import Notifier
from runwatch.notify.outage import OutageNotifier
from runwatch.scheduler import ThreadMonitor, Worker
from runwatch.store.database import Database

TICK_S = 0.25
# Whatever failed along with the database is given this long to recover after it.
SETTLING_S = 5.0
# A critical may have been waiting unread for this long, so somebody must know.
BEHIND_S = 120.0
# A database that is lost again and again must page, rather than restart for ever in silence.
RESTART_EVERY_S = 300.0


class Watchdog:
    """`restart` replaces this process, which is the one way to open a lost database again."""

    def __init__(self, database: Database, writer: Writer, notifier: Notifier) -> None:
        self.restart: Callable[[Restart], None] | None = None
        self._database, self._writer, self._notifier = database, writer, notifier
        self._restarted = left = inherited()
        self._outage = (
            OutageNotifier(left.told, left.began, left.announced_s) if left else OutageNotifier()
        )
        self._threads = ThreadMonitor()
        self._worker = Worker("watchdog", self._turn, "a failure of runwatch would page nobody")
        self._began = time.monotonic()
        self._troubled = -float("inf")

    def start(self) -> None:
        self._threads.start()
        self._worker.start()

    def stop(self) -> None:
        self._worker.stop()
        self._threads.stop()

    def problem(self) -> str | None:
        absent = self._threads.failing().values()
        return next((f"{impact} ({why})" for impact, why in absent), None)

    def faults(self, sources: Sequence[Health]) -> dict[str, Fault]:
        """While the writer is in trouble, that is the one page, and these would only echo it."""
        found: dict[str, Fault] = {}
        well_s = time.monotonic() - self._troubled
        if shortage := self._writer.shortage:
            found["intake paused"] = ("intake is paused: the disk is full", shortage)
        elif well_s > SETTLING_S:
            absent = self._threads.failing()
            found |= {f"critical thread {name}": fault for name, fault in absent.items()}
            found |= {
                f"critical behind {source.name}": _behind(source)
                for source in sources
                if min(source.lag_s, well_s) >= BEHIND_S
            }
        if self._restarted and time.monotonic() - self._began < RESTART_EVERY_S:
            title = "runwatch restarted itself to open its database again"
            found["restarted"] = (title, self._restarted.cause)
        return found

    def _turn(self) -> float:
        steady_s, orders = time.monotonic(), self._notifier.orders
        if trouble := self._writer.problem():
            self._troubled = steady_s
            self._restart_if_lost(steady_s)
        trouble = trouble or self._notifier.problem()
        self._outage.turn(trouble, orders.notify, orders.wording, datetime.now(UTC), steady_s)
        return TICK_S

    def _restart_if_lost(self, steady_s: float) -> None:
        is_too_soon = self._restarted and steady_s - self._began < RESTART_EVERY_S
        if self.restart and not is_too_soon and (cause := self._database.why_lost()):
            outage = self._outage
            self.restart(Restart(cause, outage.told, outage.began, outage.announced_s))


def _behind(source: Health) -> Fault:
    unread = words.size(source.backlog) if source.kind == "file" else f"{source.backlog:,} records"
    return (
        f"runwatch is behind on source {source.name}: a fresh breach there is not seen yet",
        f"It has {unread} to read, oldest first, and they have waited at least "
        f"{words.span(source.lag_s)}. Other sources are read as usual.",
    )
