"""Carry stop requests to the harness, and watch for their confirmation."""

import logging
import threading
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice

from runwatch import words
from runwatch.alerts.engine import Fault
from runwatch.monitor.monitor import Monitor
from runwatch.policy.model import as_json
from runwatch.scheduler import Worker
from runwatch.stops import automatic, confirmation, decisions
from runwatch.stops.confirmation import Receipt
from runwatch.stops.decisions import Decision, NotFoundError
from runwatch.stops.hooks import Hooks
from runwatch.stops.offers import Offer, offer_of
from runwatch.stops.publisher import Publisher
from runwatch.stops.states import faults_of, subject_of
from runwatch.store.session import Row

log = logging.getLogger(__name__)

TICK_S = 0.1
CLOCK_EVERY_S = 1.0
STOP_PATIENCE_S = 2.0
STUCK_AFTER_S = 120.0
# A stop that is confirmed at once still goes to the webhook and the command, but not much later.
FRESH = timedelta(seconds=30)
# So that the first of a crowd are on their way while the rest are being recorded.
AUTOMATIC_AT_ONCE = 20

# The event types that tell of a stop's fate.
_TELLING = ("run", "agent", "heartbeat")


class StopDispatcher:
    """Every write of stops takes its turn here. Nothing that can hang is done under the lock."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self._session = monitor.database.session()
        self._lock = threading.RLock()
        self._is_woken, self._due, self._told = False, 0.0, 0
        impact = "stops are not being carried or confirmed"
        self._worker = Worker("dispatcher", self._take_turn, impact, stuck_after_s=STUCK_AFTER_S)
        self._dispatcher = Hooks(monitor, self._wake)
        self._publishers: dict[str, Publisher] = {}
        self._published: dict[tuple[str, str], str | None] = {}
        self._read_to = 0
        # Known before the monitor starts, or a restart would clear their alerts and reopen them.
        self._recall(datetime.now(UTC))
        self._open = [stop for stop in self._followed if not stop["closed"]]
        # Nothing is offered before the first turn has looked for its end.
        self._offers: Sequence[Offer] = ()
        monitor.other_faults.append(self.faults)

    def start(self) -> None:
        self._worker.start()

    def stop(self) -> None:
        """A command that is about to end is recorded, so that a restart does not run it again."""
        self._worker.stop()
        for publisher in self._publishers.values():
            publisher.close()
        self._dispatcher.wait(STOP_PATIENCE_S)
        with self._lock:
            try:
                self._dispatcher.land(self._session, datetime.now(UTC))
            except Exception as error:  # the monitor has yet to be stopped
                log.error("a stop's delivery was not recorded: %s", words.first_line(error))
            self._session.close()

    def decide(self, made: Decision) -> tuple[int, bool]:
        """The decision's id, and whether it only repeats a stop."""
        engine, policy = self.monitor.writer.engine, self.monitor.policy
        with self._lock:
            now = datetime.now(UTC)
            try:
                outcome = decisions.decide(self._session, engine, policy, made, now)
            finally:  # a stop is carried even if its alert could not be told
                self._recall(now)
            # At once, so that the answer is true and a withdrawn stop is offered no longer.
            self._follow(now)
        self._wake()
        return outcome

    def vouch(self, decision_id: int, who: str, reason: str) -> None:
        engine, policy = self.monitor.writer.engine, self.monitor.policy
        with self._lock:
            now = datetime.now(UTC)
            decisions.vouch(self._session, engine, policy, decision_id, who, reason, now)
            self._follow(now)

    def take_receipt(self, receipt: Receipt) -> None:
        with self._lock:
            now = datetime.now(UTC)
            if not self._session.value("stops/exists", id=receipt.id):
                raise NotFoundError("there is no stop with this id")
            with self._session.transaction():
                confirmation.take_receipt(self._session, receipt, now)
            self._follow(now)

    def offers(self, *runs: str) -> list[Offer]:
        """From memory, since every harness asks every second."""
        return [offer for offer in self._offers if offer["run"] in runs]

    def faults(self, now: datetime) -> dict[str, Fault]:
        return faults_of(self._open, now, self.monitor.policy)

    def turn(self, now: datetime) -> None:
        with self._lock:
            self._dispatcher.land(self._session, now)
            try:
                self._decide_automatically(now)
            finally:  # trouble there must not hold up an operator's stop
                self._follow(now)
                self._dispatcher.send(self._session, self._open, now)
                self._publish(now)

    def _wake(self) -> None:
        self._is_woken = True
        self._worker.wake()

    def _take_turn(self) -> float:
        latest = max(self.monitor.writer.store.changed[kind] for kind in _TELLING)
        has_news = self._offers and latest > self._told
        if self._is_woken or time.monotonic() >= self._due or has_news:
            self._is_woken = False
            self.turn(datetime.now(UTC))
            self._due, self._told = time.monotonic() + CLOCK_EVERY_S, latest
        return TICK_S

    def _decide_automatically(self, now: datetime) -> None:
        engine, policy = self.monitor.writer.engine, self.monitor.policy
        called_for = automatic.called_for(self._session, policy.stop, now, engine.skews)
        has_decided = False
        try:
            for made in islice(called_for, AUTOMATIC_AT_ONCE):
                has_decided = True
                _, repeated = decisions.decide(self._session, engine, policy, made, now)
                if not repeated:
                    subject = words.visible(subject_of(made.run, made.agent))
                    log.warning("stopping %s: %s", subject, made.reason)
                    self._wake()
        finally:
            if has_decided:
                self._recall(now)

    def _follow(self, now: datetime) -> None:
        session, is_acting = self._session, False
        latest = max(self.monitor.writer.store.changed.values())
        earliest = session.value("stops/watched", since=now - confirmation.EXPIRES_AFTER)
        after = latest if earliest is None else max(self._read_to, earliest)
        with session.transaction():
            if after < latest:
                confirmation.take_sent_receipts(session, after, latest, now)
            confirmation.follow_lives(session, self._followed, now)
            if after < latest:
                is_acting = confirmation.notice_acting(session, after, now)
        self._read_to = latest
        if self._followed or is_acting:
            self._recall(now)
        self._open = [stop for stop in self._followed if not stop["closed"]]
        self._offers = [offer_of(stop) for stop in self._open if not stop["confirmed"]]

    def _recall(self, now: datetime) -> None:
        self._followed: list[Row] = self._session.records("stops/open", fresh=now - FRESH)

    def _publish(self, now: datetime) -> None:
        """On each cluster by which the stop's harness reports."""
        topic = self.monitor.policy.stop.topic
        unconfirmed = [stop for stop in self._open if not stop["confirmed"]]
        before, self._publishers = self._publishers, {}
        outcomes: dict[tuple[str, str], str | None] = {}
        for source in self.monitor.kafka_sources():
            if not (stops := [stop for stop in unconfirmed if source.name in stop["sources"]]):
                continue
            key = f"{topic} {as_json(source)}"
            publisher = before.pop(key, None) or Publisher(source, topic, self._wake)
            self._publishers[key] = publisher
            publisher.offer([offer_of(stop) for stop in stops])
            if publisher.has_tried:
                way = f"Kafka source {source.name}"
                outcomes |= {(stop["id"], way): publisher.error for stop in stops}
        for publisher in before.values():
            publisher.close()
        for (stop_id, way), error in outcomes.items() - self._published.items():
            self._session.run("stops/attempt", id=stop_id, way=way, error=error, now=now)
        self._published = outcomes
