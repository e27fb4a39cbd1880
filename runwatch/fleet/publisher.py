"""Publish this monitor's state on the fleet's topic. Nothing is queued for later."""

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
        self._sent_at = time.monotonic()

    def faults(self, clock: float) -> dict[str, Fault]:
        fleet = self._monitor.policy.fleet
        if not fleet.kafka or clock - self._sent_at < fleet.silent_after_s:
            return {}
        cause = self.error or f"{fleet.kafka} does not answer"
        detail = f"{cause}. Its own intake and notifications go on, but the overview cannot see it."
        return {"member unpublished": ("this monitor cannot report to the fleet", detail)}

    def _work(self, fleet: FleetSettings) -> None:
        if not fleet.kafka:
            self._sent_at = time.monotonic()
            return
        with closing(Producer(cluster_of(fleet))) as producer:
            self._reporter.start_over()
            while latest := self._current(fleet):
                if messages := self._reporter.due_messages(
                    latest, datetime.now(UTC), time.monotonic()
                ):
                    self._send(producer, fleet, messages)
                self._wait(latest)
            # A reconnection for new options is not a shutdown.
            if self._stopping.is_set() or _place(self._monitor.policy.fleet) != _place(fleet):
                self._send(
                    producer, fleet, [self._reporter.last_heartbeat(fleet, datetime.now(UTC))]
                )

    def _send(self, producer: Producer, fleet: FleetSettings, messages: list[Message]) -> None:
        producer.send(fleet.topic, map(encoded, messages))
        self.error, self._sent_at = None, time.monotonic()


def _place(fleet: FleetSettings) -> tuple[str | None, ...]:
    return fleet.name, fleet.kafka, fleet.topic
