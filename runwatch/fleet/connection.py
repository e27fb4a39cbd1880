"""A thread that keeps a connection to the fleet's topic, for as long as the policy asks for it."""

import logging
from abc import ABC, abstractmethod

from runwatch import words
from runwatch.consumers.kafka.errors import ClusterError
from runwatch.monitor.monitor import Monitor
from runwatch.policy.fleet import FleetSettings
from runwatch.policy.model import SourceSettings
from runwatch.scheduler import Worker

log = logging.getLogger(__name__)

TICK_S = 0.5


def cluster_of(fleet: FleetSettings) -> SourceSettings:
    return SourceSettings(
        name="fleet", kafka=fleet.kafka, topics=(fleet.topic,), options=fleet.options
    )


class Connection(ABC):
    def __init__(self, monitor: Monitor, name: str, impact: str) -> None:
        self.error: str | None = None  # why the brokers cannot be used
        self.worker = Worker(name, self._step, impact)
        self._monitor = monitor
        self._stopping = self.worker.stopping

    @abstractmethod
    def _work(self, fleet: FleetSettings) -> None:
        """Connect if these settings call for it, and work while `_current` returns them."""

    def _current(self, fleet: FleetSettings) -> FleetSettings | None:
        """The settings in force, unless it is time to stop or to connect anew."""
        latest = self._monitor.policy.fleet
        same = latest.name == fleet.name and cluster_of(latest) == cluster_of(fleet)
        return latest if same and not self._stopping.is_set() else None

    def _wait(self, fleet: FleetSettings) -> None:
        self._stopping.wait(min(TICK_S, fleet.heartbeat_s))

    def _step(self) -> float:
        try:
            self._work(self._monitor.policy.fleet)
        except ClusterError as error:
            if self.error is None:
                log.warning("%s: %s", self.worker.name, words.first_line(error))
            self.error = words.first_line(error)
        else:
            self.error = None
        return TICK_S
