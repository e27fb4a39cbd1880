"""Build this monitor's messages for the fleet, with its secrets masked."""

import math
import uuid
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count, islice
from typing import Any

import duckdb
from msgspec.structs import replace

from runwatch import words
from runwatch.fleet import messages
from runwatch.fleet.messages import MOST_LISTED, MOST_PARTITIONS, REPEAT_EVERY, Heartbeat, Message
from runwatch.monitor.monitor import Monitor
from runwatch.monitor.status import source_statuses
from runwatch.policy.fleet import FleetSettings
from runwatch.store.session import Row, Session

TIME_LIMIT_S = 10
ACTIVE_WITHIN = timedelta(minutes=10)
ENDED_WITHIN = timedelta(hours=8)


class Reporter:
    def __init__(self, monitor: Monitor, url: str) -> None:
        self._monitor, self._url = monitor, url
        self._instance, self._sequence = uuid.uuid4().hex[:12], count(1)
        self._alerts: list[Row] = []
        self._agents = 0
        self._stored: tuple[float, int] | None = None  # when it was last counted, and how many
        self._rate: float | None = None
        self._unreadable: str | None = None
        self.start_over()

    def start_over(self) -> None:
        """Send everything next time, since what went out last may not have arrived."""
        self._beats, self._due = 0, -math.inf

    def due_messages(self, fleet: FleetSettings, now: datetime, clock: float) -> list[Message]:
        """`clock` is monotonic."""
        is_due, lists = clock >= self._due, []
        try:
            with self._monitor.database.reading(TIME_LIMIT_S) as session:
                alerts = session.records("fleet/alerts", rows=MOST_LISTED)
                if alerts != self._alerts or (is_due and self._beats % REPEAT_EVERY == 0):
                    lists = [self._alert_list(alerts, fleet, now), self._runs(session, fleet, now)]
                    self._alerts = alerts
                if is_due:
                    self._measure_rate(session, clock)
            self._unreadable = None
        except duckdb.Error as error:
            self._unreadable = f"cannot read the database: {words.first_line(error)}"
        if is_due:
            self._beats, self._due = self._beats + 1, clock + fleet.heartbeat_s
        return [*lists, self._heartbeat(fleet, now)] if is_due or lists else []

    def last_heartbeat(self, fleet: FleetSettings, now: datetime) -> Heartbeat:
        return replace(self._heartbeat(fleet, now), stopped=True)

    def _heartbeat(self, fleet: FleetSettings, now: datetime) -> Heartbeat:
        monitor = self._monitor
        sources = sorted(monitor.sources(), key=lambda it: (it.state == "reading", -it.lag_s))
        totals = self._alerts[0] if self._alerts else {"critical": 0, "warning": 0}
        lacking = (f"source {it.name}: {it.detail}" for it in sources if it.state != "reading")
        return Heartbeat(
            **self._envelope(fleet, now),
            every_s=fleet.heartbeat_s,
            url=self._name(monitor.policy.notify.public_url or self._url, messages.TEXT_LENGTH),
            problem=self._text(monitor.writer.problem() or "") or None,
            trouble=self._text(self._unreadable or monitor.pipeline_problem() or next(lacking, ""))
            or None,
            pages=bool(monitor.policy.notify.urls),
            events_per_s=self._rate,
            lag_s=round(max(source.lag_s for source in sources), 1),
            agents=self._agents,
            critical=totals["critical"],
            warning=totals["warning"],
            sources=tuple(
                messages.Source(
                    name=self._name(source.name),
                    state=source.state,
                    detail=self._text(source.detail),
                    lag_s=round(source.lag_s, 1),
                )
                for source in sources[:MOST_LISTED]
            ),
            shares=tuple(islice(self._shares(), MOST_LISTED)),
        )

    def _shares(self) -> Iterator[messages.Share]:
        for share in (share for source in self._monitor.sources() for share in source.shares):
            if share.size <= MOST_PARTITIONS:
                yield messages.Share(
                    cluster=self._name(share.cluster),
                    topic=self._name(share.topic, messages.TEXT_LENGTH),
                    size=share.size,
                    partitions=share.partitions,
                    filtered=share.filtered,
                )

    def _alert_list(self, rows: list[Row], fleet: FleetSettings, now: datetime) -> Message:
        alerts = tuple(
            messages.Alert(
                **{key: row[key] for key in ("id", "severity", "state", "first_ts")},
                rule=self._name(row["rule"]),
                title=self._text(row["title"] or ""),
                run=row["run"] and self._name(row["run"]),
                agent=row["agent"] and self._name(row["agent"]),
                owner=row["owner"] and self._name(row["owner"]),
            )
            for row in rows
        )
        return messages.Alerts(**self._envelope(fleet, now), alerts=alerts)

    def _runs(self, session: Session, fleet: FleetSettings, now: datetime) -> Message:
        rows = session.records(
            "fleet/runs", rows=MOST_LISTED, now=now, active_since=now - ACTIVE_WITHIN,
            ended_since=now - ENDED_WITHIN,
        )  # fmt: skip
        self._agents, total = (rows[0]["all_agents"], rows[0]["total"]) if rows else (0, 0)
        runs = tuple(
            messages.Run(
                **{key: row[key] for key in ("state", "watched", "agents", "critical", "warning")},
                run=self._name(row["run"]),
                idle_s=round(row["idle_s"]),
                boundary=it.boundary if (it := self._monitor.policy.for_run(row["run"])) else None,
            )
            for row in rows
        )
        return messages.Runs(**self._envelope(fleet, now), runs=runs, total=total)

    def _measure_rate(self, session: Session, clock: float) -> None:
        stored = sum(source.stored for source in source_statuses(session, ()))
        if self._stored and clock > self._stored[0]:
            self._rate = round(max(0, stored - self._stored[1]) / (clock - self._stored[0]), 1)
        self._stored = clock, stored

    def _envelope(self, fleet: FleetSettings, now: datetime) -> dict[str, Any]:
        return {
            "version": messages.VERSION,
            "monitor": fleet.name,
            "instance": self._instance,
            "sequence": next(self._sequence),
            "sent": now,
        }

    def _name(self, name: str, length: int = messages.NAME_LENGTH) -> str:
        """Masked before it is cut: part of a secret is no longer recognised."""
        return words.shortened(words.visible(self._monitor.redactor.masked(name)), length)

    def _text(self, text: str) -> str:
        return words.shortened(words.visible(self._monitor.redactor(text)), messages.TEXT_LENGTH)
