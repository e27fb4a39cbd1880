"""What an operation works with inside a server: the running monitor and its services."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from runwatch.archive.archiver import Archiver
from runwatch.archive.maintenance import Maintenance
from runwatch.fleet.member import Member
from runwatch.fleet.overview import Overview
from runwatch.handover.shift_timer import ShiftTimer
from runwatch.monitor.monitor import Monitor
from runwatch.operations.context import Context
from runwatch.stops.decisions import Decision
from runwatch.stops.dispatcher import StopDispatcher


class Services(Protocol):
    """Those of `server.Server`. They are made after the routes, so a route reads them per call."""

    monitor: Monitor
    dispatcher: StopDispatcher
    schedule: ShiftTimer
    maintenance: Maintenance
    member: Member


class ServerContext(Context):
    """Made for each request, so that it has the policy that is in force."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self.monitor = monitor = services.monitor
        self.database, self.policy, self.rules = monitor.database, monitor.policy, monitor.rules
        self.engine, self.redactor = monitor.writer.engine, monitor.redactor
        self.handover_writer = services.schedule.writer
        self.archive_folder = services.maintenance.folder
        self.forecast = services.maintenance.forecast

    @contextmanager
    def archiver(self) -> Iterator[Archiver]:
        yield self._services.maintenance.archiver

    def decide(self, decision: Decision) -> tuple[int, bool]:
        return self._services.dispatcher.decide(decision)

    def confirm_stop(self, decision_id: int, who: str, reason: str) -> None:
        self._services.dispatcher.vouch(decision_id, who, reason)

    def fleet(self) -> Overview | None:
        return self._services.member.overview()
