"""The thread that runs the stages. It writes only its own tables, and never sends itself."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial

import duckdb

from runwatch import root_cause, words
from runwatch.notify import deliveries, grouping, outbox, routing, sender, targets
from runwatch.notify.background import BackgroundCall
from runwatch.notify.heartbeat import Heartbeat
from runwatch.notify.outbox import Pending
from runwatch.notify.receipts import Receipts
from runwatch.notify.redaction import Redactor
from runwatch.notify.targets import Target
from runwatch.notify.templates import MOST_LISTED, Cause, Notification, Related, Templates
from runwatch.policy.model import Notify
from runwatch.scheduler import Worker
from runwatch.store.database import Database

log = logging.getLogger(__name__)

TICK_S = 1.0
# How often retries, pauses and escalations are looked at. A new summons does not wait for it.
CLOCKS_EVERY = timedelta(seconds=1)
STOP_PATIENCE_S = 2.0
STUCK_AFTER_S = 60.0
CAUSE_LIMIT_S = 2.0


@dataclass(frozen=True, eq=False)
class NotifierSettings:
    """What the notifier needs of the policy and the server. A reload brings new ones."""

    notify: Notify = field(default_factory=Notify, repr=False)
    url: str = ""
    runbooks: Mapping[str, str] = field(default_factory=dict)
    secrets: Sequence[str] = field(default=(), repr=False)

    @cached_property
    def wording(self) -> Templates:
        return Templates(self.notify.public_url or self.url, self.runbooks, Redactor(self.secrets))


@dataclass(frozen=True)
class _Flight:
    target: Target
    rows: Sequence[Pending]
    call: BackgroundCall


class Notifier:
    """`trouble` says why the rest of the pipeline is not healthy, if it is not."""

    def __init__(
        self, database: Database, orders: NotifierSettings, trouble: Callable[[], str | None]
    ) -> None:
        self.orders = orders
        self._database, self._session = database, database.session()
        self._trouble = trouble
        self._worker = Worker(
            "notifier", self._take_turn, "nobody is paged", stuck_after_s=STUCK_AFTER_S
        )
        self.heartbeat = Heartbeat(self.wake)
        self._flights: dict[str, _Flight] = {}
        self._receipts = Receipts()
        self._deliveries = deliveries.stored(self._session)
        self._followed: NotifierSettings | None = None
        self._worked: datetime | None = None
        self._turned: datetime | None = None

    def start(self) -> None:
        self._worker.start()

    def stop(self) -> None:
        """A page that is about to land is recorded, so that a restart does not repeat it."""
        self._worker.stop(last_step=self._finish)
        self._session.close()

    def wake(self) -> None:
        self._worker.wake()

    def problem(self) -> str | None:
        return self._worker.problem()

    def turn(self, now: datetime) -> bool:
        """Run each stage once. True if a page set out."""
        orders = self.orders
        if self._turned and now < self._turned:
            self._followed = None  # the clock was set back, which is mended as a restart is
        self._turned = now
        landed = self._land(now)
        summoned, waiting = self._session.rows("notify/pending")[0]
        clocks = waiting and (self._worked is None or abs(now - self._worked) >= CLOCKS_EVERY)
        work = landed or summoned or clocks or orders is not self._followed
        pages = self._choose(orders, now) if work else []
        for target, rows, page in pages:
            send = partial(sender.send, target, page, self._receipts.for_try(target.id, rows))
            call = BackgroundCall(send, now, self.wake, line=target.id)
            self._flights[target.id] = _Flight(target, rows, call)
        self.heartbeat.turn(orders.notify, partial(self._why_unhealthy, now), now)
        return bool(pages)

    def wait_for_calls(self, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        for call in (
            *(flight.call for flight in self._flights.values()),
            self.heartbeat.call,
        ):
            if call:
                call.wait(max(0, deadline - time.monotonic()))

    def faults(self, now: datetime) -> dict[str, tuple[str, str]]:
        """The title and detail of each, by key."""
        found = deliveries.faults(targets.distinct(self.orders.notify), self._deliveries, now)
        if (error := self.heartbeat.error) and self.heartbeat.failures >= deliveries.FAULT_FAILURES:
            found["heartbeat"] = ("the heartbeat is not reaching its dead-man service", error)
        return found

    def why_nobody_is_notified(self, now: datetime) -> str | None:
        """Why a new critical would wake no one, if it would not."""
        reached = targets.reached_by(self.orders.notify, "urls")
        if not reached:
            return "notify.urls is not set"
        states = (self._deliveries.get(id_, deliveries.Delivery()) for id_ in reached)
        is_failing = all(it.is_fault(now) and sender.PARTLY not in str(it.error) for it in states)
        return "delivery is failing" if is_failing else None

    def _take_turn(self) -> float:
        try:
            self.turn(datetime.now(UTC))
        except BaseException:
            self._worked = None
            raise
        return TICK_S

    def _finish(self) -> None:
        self.wait_for_calls(STOP_PATIENCE_S)
        self._land(datetime.now(UTC))

    def _land(self, now: datetime) -> bool:
        """A target stays busy until its outcome is stored, or a full disk would page for ever."""
        landed = [flight for flight in self._flights.values() if flight.call.is_over(now)]
        for flight in landed:
            target, error = flight.target, flight.call.error
            with self._session.transaction():
                outbox.record(self._session, target, flight.rows, error, now)
            del self._flights[target.id]
            was = self._deliveries.get(target.id, deliveries.Delivery()).error
            if error and error != was:
                log.error("a page to %s failed, and will be tried again: %s", target.label, error)
            elif was and not error:
                log.info("pages to %s are being delivered again", target.label)
        return bool(landed)

    def _choose(
        self, orders: NotifierSettings, now: datetime
    ) -> list[tuple[Target, list[Pending], Notification]]:
        session, notify, pages = self._session, orders.notify, []
        idle = {id_: it for id_, it in targets.distinct(notify).items() if id_ not in self._flights}
        with session.transaction():
            if orders is not self._followed:
                session.run("notify/pull_back_clocks", now=now)
                session.run("notify/pull_back_pages", now=now)
                outbox.readdress(session, notify, now)
                outbox.retry_all(session, now)
            routing.answer(session, notify, now)
            escalated = routing.escalate(session, notify, now)
            # A row that waits for one dead recipient also stands for the others' repeats.
            for id_ in targets.reached_by(notify, "escalate_urls"):
                self._receipts.forget(id_, escalated)
            due = outbox.due(session, list(idle), now)
            for id_ in dict.fromkeys(row.target for row in due):
                told = session.records(
                    "notify/recently_sent", target=id_, since=now - grouping.WINDOW
                )
                own = [row for row in due if row.target == id_]
                if rows := grouping.next_page(own, [grouping.Sent(**row) for row in told], now):
                    pages.append((idle[id_], rows, self._page(orders.wording, rows, now)))
            self._deliveries = deliveries.stored(session)
        self._receipts.keep_only([id_ for id_, it in self._deliveries.items() if it.waiting])
        self._followed, self._worked = orders, now
        return pages

    def _page(self, wording: Templates, rows: Sequence[Pending], now: datetime) -> Notification:
        if len(rows) > 1:
            return wording.summary(rows, now)
        [row] = rows
        story = self._session.rows(
            "notify/related", alert=row.alert, run=row.run, agent=row.agent, most=MOST_LISTED
        )
        return wording.single(row, [Related(*other) for other in story], now, self._cause(row))

    def _cause(self, row: Pending) -> Cause | None:
        """Other rules have their command, if any, as the alert's detail."""
        if row.rule != "boundary-breach":
            return None
        try:
            # Apart, since a failed query would undo the transaction that this page is part of.
            with self._database.reading(CAUSE_LIMIT_S) as session:
                trail = root_cause.activity_of(session, row.alert)
        except duckdb.Error as error:  # the page matters more than its command
            log.warning("alert %s is paged without its command: %s", row.alert, error)
            return None
        cause = root_cause.cause_among(trail.focus, trail.traffic, trail.actions) if trail else None
        if cause is None or cause.linked_by == "last" or not cause.command:
            return None
        return Cause(cause.command, "time" if cause.linked_by == "time" else "name")

    def _why_unhealthy(self, now: datetime) -> str | None:
        for id_, target in targets.distinct(self.orders.notify).items():
            if id_ in self._deliveries and self._deliveries[id_].undelivered_criticals:
                return f"a critical page to {target.label} has not been delivered"
        silence: str | None = self._session.value("notify/unacknowledged_silence", now=now)
        return self._trouble() or (silence and words.visible(silence))
