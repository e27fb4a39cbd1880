"""The one thread that writes: it commits batches, reviews late facts, then runs the rules."""

import logging
import math
import queue
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from datetime import UTC, datetime
from typing import Any, TypeVar

import pyarrow as pa

from runwatch import words
from runwatch.alerts.engine import TIME_LIMIT_S, Engine, Fault
from runwatch.alerts.rules import Rule
from runwatch.consumers.source import Health
from runwatch.monitor.patrol import Patrol
from runwatch.store.batch import Batch, Receipt
from runwatch.store.database import Database
from runwatch.store.inbox import Inbox
from runwatch.store.ledger import Ledger
from runwatch.store.tables import REAL, TEXT, TIME, fields_of

log = logging.getLogger(__name__)

# A commit costs about the same for ten events as for a thousand, so they are gathered this long.
GATHER_S = 0.1
# Working through a backlog, larger commits leave more of the machine to the readers.
BACKLOG_RECORDS = 10_000
BACKLOG_GATHER_S = 0.5
HEALTH_EVERY_S = 1.0
RETRY_S = 1.0
STALLED_AFTER_S = 30.0
# In an import, one pass of a rule covers the whole file, and holds nothing up.
IMPORT_LIMIT_S = 900

Result = TypeVar("Result")
Watch = Callable[[], tuple[Sequence[Health], Mapping[str, Fault]]]


class Writer:
    """Without `watch` it is importing: the rules then run once, over all, at the end."""

    def __init__(
        self, database: Database, inbox: Inbox, rules: Sequence[Rule], watch: Watch | None = None
    ) -> None:
        self._sessions = (database.session(), database.session())
        self.ledger = Ledger(self._sessions[0])
        self.engine = Engine(self._sessions[1], rules, TIME_LIMIT_S if watch else IMPORT_LIMIT_S)
        self._patrol = Patrol(self.judge_patterns, lambda: time.monotonic() < self._draining_until)
        self._draining_until = 0.0
        self._inbox = inbox
        self._watch = watch
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="writer", daemon=True)
        self._advanced = self._health_judged = time.monotonic()
        self._error: str | None = None
        self.judged = 0  # the last change that the rules have seen

    def start(self) -> None:
        self._thread.start()
        if self._watch:
            self._patrol.start()

    def stop(self) -> None:
        """Store what is queued, and judge it."""
        self._stopping.set()
        self._thread.join()
        if self._watch:
            self._patrol.stop()
        self.engine.close()
        for session in self._sessions:
            session.close()

    def call(self, work: Callable[[], Result]) -> Future[Result]:
        """Have the writer's thread do something, between two commits."""
        outcome: Future[Result] = Future()
        self._calls.put((work, outcome))
        return outcome

    def use_rules(self, rules: Sequence[Rule]) -> None:
        self.engine.use_rules(rules)
        self._patrol.rouse()

    def judge_patterns(self) -> None:
        """Bring the slower rules up to date, on the caller's thread."""
        self.engine.judge_patterns(self.ledger.changed, datetime.now(UTC))

    def problem(self) -> str | None:
        """Why events or alerts are not advancing, if they are not."""
        idle_s = time.monotonic() - self._advanced
        if self._error is None and idle_s > STALLED_AFTER_S:
            return f"the writer has not advanced for {idle_s:.0f} s"
        return self._error or self._patrol.error

    def _run(self) -> None:
        gather_s = GATHER_S
        while not self._stopping.is_set():
            reviewing = self.ledger.has_doubts and self._watch and not self._error
            batches = self._inbox.take(0 if reviewing else gather_s)
            records = sum(batch.records for batch in batches)
            gather_s = BACKLOG_GATHER_S if records > BACKLOG_RECORDS else GATHER_S
            is_backlog = records > BACKLOG_RECORDS
            self._draining_until = math.inf if is_backlog else self._draining_until
            self._turn(batches)
            if is_backlog:
                self._draining_until = time.monotonic() + 4 * BACKLOG_GATHER_S
            del batches
            if self._error:
                self._stopping.wait(RETRY_S)
        self._turn(self._inbox.take(0))
        if self._watch is None:
            while self.ledger.has_doubts and not self._error:
                self._attempt(self.ledger.review)
            self.engine.judge_events(self.ledger.changed, datetime.now(UTC))
            self._advanced = time.monotonic()

    def _turn(self, batches: list[Batch]) -> None:
        failures: list[Exception] = []
        self._serve_calls()
        stored = self._commit(batches, failures) if batches else []
        if self._watch:
            try:
                self._judge(self._watch)
            except Exception as error:
                failures.append(error)
        # Only now, so that whoever sent an event can at once ask for its alert.
        for batch, receipt in stored:
            batch.stored.set_result(receipt)
        if failures:
            self._fail(failures[0])
        elif batches or not self._error or self._is_writable():
            self._error, self._advanced = None, time.monotonic()

    def _commit(
        self, batches: list[Batch], failures: list[Exception]
    ) -> list[tuple[Batch, Receipt]]:
        try:
            return list(zip(batches, self.ledger.commit(batches), strict=True))
        except Exception as error:
            sources = list(dict.fromkeys(batch.source for batch in batches))
            if len(sources) == 1:
                failures.append(error)
                self._inbox.put_back([batch for batch in batches if not batch.awaited])
                for batch in batches:
                    if batch.awaited:
                        batch.stored.set_exception(error)
                return []
        # One source's trouble must not hold up the others.
        shares = ([batch for batch in batches if batch.source == source] for source in sources)
        return [done for share in shares for done in self._commit(share, failures)]

    def _judge(self, watch: Watch) -> None:
        if self.ledger.has_doubts:
            self.ledger.review()
        now = datetime.now(UTC)
        self.engine.judge_urgent(self.ledger.changed, now)
        self.judged = max(self.ledger.changed.values())
        if time.monotonic() - self._health_judged >= HEALTH_EVERY_S:
            self._health_judged = time.monotonic()
            sources, faults = watch()
            self.engine.judge_health(now, health_table(sources))
            self.engine.report_faults(now, faults)

    def _serve_calls(self) -> None:
        while not self._calls.empty():
            work, outcome = self._calls.get()
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(work())
                except Exception as error:
                    outcome.set_exception(error)

    def _is_writable(self) -> bool:
        """With nothing to store, a past failure would otherwise be forgotten untested."""
        return self._attempt(self.ledger.prove_writable)

    def _attempt(self, work: Callable[[], None]) -> bool:
        try:
            work()
        except Exception as error:
            self._fail(error)
            return False
        return True

    def _fail(self, error: Exception) -> None:
        cause = f"cannot write to the database: {words.first_line(error)}"
        if cause != self._error:
            log.error("%s", cause, exc_info=error if log.isEnabledFor(logging.DEBUG) else None)
        self._error = cause


def health_table(sources: Sequence[Health]) -> pa.Table:
    """The `sources` table that wall-clock rules read."""
    return fields_of(
        sources, name=TEXT, state=TEXT, detail=TEXT, since=TIME, lag_s=REAL, silent_after_s=REAL
    )
