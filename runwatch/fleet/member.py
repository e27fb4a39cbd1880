"""This monitor's part in a fleet: it reports, and as an overview it also watches the others."""

import time
from datetime import datetime

from runwatch.alerts.engine import Fault
from runwatch.fleet.listener import Listener
from runwatch.fleet.membership import Membership
from runwatch.fleet.overview import Overview
from runwatch.fleet.persistence import Memory
from runwatch.fleet.publisher import Publisher
from runwatch.monitor.monitor import Monitor

FAREWELL_PATIENCE_S = 4.0
STOP_PATIENCE_S = 1.0
# How a fault's key begins says whether it pages.
_PREFIXES = {"critical": "fleet", "warning": "member"}


class Member:
    def __init__(self, monitor: Monitor, url: str) -> None:
        self.monitor = monitor
        self._memory = Memory(monitor.database)
        # Known before the monitor starts, or a restart would clear their alerts and page anew.
        self._roll = Membership(self._memory.recall(), time.monotonic())
        self._publisher = Publisher(monitor, url)
        self._listener = Listener(monitor, self._roll, self._remember)
        monitor.other_faults.append(self.faults)

    def start(self) -> None:
        self._publisher.worker.start()
        self._listener.worker.start()

    def stop(self) -> None:
        self._listener.worker.stopping.set()
        self._publisher.worker.stop(FAREWELL_PATIENCE_S)
        self._listener.worker.stop(STOP_PATIENCE_S)

    def picture(self) -> Overview | None:
        """None unless this is an overview."""
        fleet = self.monitor.policy.fleet
        if not fleet.overview:
            return None
        return self._roll.picture(fleet, time.monotonic(), self._listener.error)

    def faults(self, _now: datetime) -> dict[str, Fault]:
        found = self._publisher.faults(time.monotonic())
        if picture := self.picture():
            for it in picture.troubles:
                if not it.is_paged_there:
                    found[f"{_PREFIXES[it.severity]} {it.key}"] = it.title, it.detail
            if error := self._memory.error:
                found["member memory"] = "a restart would forget the fleet's new monitors", error
        return found

    def _remember(self) -> None:
        self._memory.keep(self._roll.settled, self.monitor.policy.fleet, time.monotonic())
