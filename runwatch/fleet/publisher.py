"""Put this monitor's news on the fleet's topic. Nothing is queued, so nothing waits on brokers."""

import time
from contextlib import closing
from datetime import UTC, datetime

from runwatch.alerts.engine import Fault
from runwatch.consumers.kafka.producer import Producer
from runwatch.fleet.connection import Connection, cluster_of
from runwatch.fleet.messages import Message, encoded
from runwatch.fleet.reporter import Reporter
from runwatch.monitor.monitor import Monitor
from runwatch.policy.fleet import FleetSettings


class Publisher(Connection):
    def __init__(self, monitor: Monitor, url: str) -> None:
        super().__init__(monitor, "fleet publisher", "the overview cannot see this monitor")
        self._reporter = Reporter(monitor, url)
        self._well_at = time.monotonic()

    def faults(self, clock: float) -> dict[str, Fault]:
        fleet = self._monitor.policy.fleet
        if not fleet.kafka or clock - self._well_at < fleet.silent_after_s:
            return {}
        cause = self.error or f"{fleet.kafka} does not answer"
        detail = f"{cause}. Its own intake and paging go on, but the overview cannot see it."
        return {"member unpublished": ("this monitor cannot report to the fleet", detail)}

    def _hold(self, fleet: FleetSettings) -> None:
        if not fleet.kafka:
            self._well_at = time.monotonic()
            return
        with closing(Producer(cluster_of(fleet))) as producer:
            self._reporter.start_over()
            while latest := self._still(fleet):
                if news := self._reporter.news(latest, datetime.now(UTC), time.monotonic()):
                    self._send(producer, fleet, news)
                self._rest(latest)
            # A new password is no departure.
            if self._stopping.is_set() or _place(self._monitor.policy.fleet) != _place(fleet):
                self._send(producer, fleet, [self._reporter.farewell(fleet, datetime.now(UTC))])

    def _send(self, producer: Producer, fleet: FleetSettings, news: list[Message]) -> None:
        producer.send(fleet.topic, map(encoded, news))
        self.error, self._well_at = None, time.monotonic()


def _place(fleet: FleetSettings) -> tuple[str | None, ...]:
    return fleet.name, fleet.kafka, fleet.topic
