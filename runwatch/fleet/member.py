"""This monitor's part in a fleet: it reports, and as an overview it also watches the others."""

import time
from datetime import datetime

from runwatch.alerts.engine import Fault
from runwatch.fleet.listener import Listener
from runwatch.fleet.membership import Membership
from runwatch.fleet.overview import Overview
from runwatch.fleet.persistence import MemberStore
from runwatch.fleet.publisher import Publisher
from runwatch.monitor.monitor import Monitor

LAST_HEARTBEAT_TIMEOUT_S = 4.0
STOP_TIMEOUT_S = 1.0
# How a fault's key begins decides its severity.
_PREFIXES = {"critical": "fleet", "warning": "member"}


class Member:
    def __init__(self, monitor: Monitor, url: str) -> None:
        self.monitor = monitor
        self._store = MemberStore(monitor.database)
        # Known before the monitor starts, or a restart would clear their alerts and notify again.
        self._membership = Membership(self._store.load(), time.monotonic())
        self._publisher = Publisher(monitor, url)
        self._listener = Listener(monitor, self._membership, self._save)
        monitor.other_faults.append(self.faults)

    def start(self) -> None:
        self._publisher.worker.start()
        self._listener.worker.start()

    def stop(self) -> None:
        self._listener.worker.stopping.set()
        self._publisher.worker.stop(LAST_HEARTBEAT_TIMEOUT_S)
        self._listener.worker.stop(STOP_TIMEOUT_S)

    def overview(self) -> Overview | None:
        """None unless this is an overview."""
        fleet = self.monitor.policy.fleet
        if not fleet.overview:
            return None
        return self._membership.overview(fleet, time.monotonic(), self._listener.error)

    def faults(self, _now: datetime) -> dict[str, Fault]:
        found = self._publisher.faults(time.monotonic())
        if overview := self.overview():
            for it in overview.problems:
                if not it.is_paged_there:
                    found[f"{_PREFIXES[it.severity]} {it.key}"] = it.title, it.detail
            if error := self._store.error:
                found["member memory"] = "a restart would forget the fleet's new monitors", error
        return found

    def _save(self) -> None:
        self._store.save(self._membership.entries, self.monitor.policy.fleet, time.monotonic())
