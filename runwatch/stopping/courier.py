"""Carry stop requests to the harness, and watch for their confirmation."""

import threading
from datetime import UTC, datetime

from runwatch.monitor.monitor import Monitor
from runwatch.stopping import deciding
from runwatch.stopping.deciding import Decision


class Courier:
    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self._session = monitor.database.session()
        self._lock = threading.Lock()

    def start(self) -> None:
        pass

    def stop(self) -> None:
        self._session.close()

    def decide(self, made: Decision) -> tuple[int, bool]:
        engine, policy = self.monitor.writer.engine, self.monitor.policy
        with self._lock:
            return deciding.decide(self._session, engine, policy, made, datetime.now(UTC))

    def vouch(self, decision_id: int, who: str, reason: str) -> None:
        engine, policy = self.monitor.writer.engine, self.monitor.policy
        with self._lock:
            deciding.vouch(
                self._session, engine, policy, decision_id, who, reason, datetime.now(UTC)
            )
