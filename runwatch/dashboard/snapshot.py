"""All that the Live page shows, in parts that can each be read at their own pace."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial

from runwatch.events.times import MINUTE, to_datetime, to_micros
from runwatch.fleet.overview import Overview
from runwatch.handover.storage import Shift, shift_of
from runwatch.monitor.evidence import Evidence as Evidence
from runwatch.monitor.evidence import evidence_of
from runwatch.monitor.monitor import Monitor
from runwatch.monitor.status import SourceStatus, source_statuses
from runwatch.policy.model import Policy
from runwatch.store.session import Row, Session

WINDOWS: dict[str, timedelta | None] = {
    "15m": timedelta(minutes=15),
    "1h": timedelta(hours=1),
    "8h": timedelta(hours=8),
    "ALL": None,
}
LIST_ROWS = 40
PINNED_BREACHES = 4
MOST_BARS = 130
# An agent that has said and done nothing for this long counts as stalled.
STALLED_AFTER = timedelta(minutes=10)
TIME_LIMIT_S = 20

_BUCKET_MINUTES = (1, 2, 5, 10, 15, 20, 30, 60, 120, 360, 720)


@dataclass(frozen=True)
class View:
    run: str | None = None
    window: str = "1h"
    alert: int | None = None
    # A chosen range takes the window's place.
    since: datetime | None = None
    until: datetime | None = None
    zone: tzinfo = UTC

    @property
    def is_range(self) -> bool:
        return bool(self.since or self.until)


@dataclass(frozen=True)
class Span:
    since: datetime
    until: datetime
    bucket: int  # microseconds


@dataclass(frozen=True)
class Snapshot:
    view: View
    now: datetime
    span: Span
    problem: str | None
    policy: Policy
    runs: list[Row]
    last_event: datetime | None
    sources: list[SourceStatus]
    egress: list[Row]
    actions: list[Row]
    usual_actions: list[Row]
    pace: list[Row]
    totals: Row
    destinations: list[Row]
    alerts: list[Row]
    alert_totals: Row
    blind_spells: list[Row]
    last_probe: Row | None
    evidence: Evidence | None
    shift: Shift | None = None
    mask: Callable[[str], str] = str
    fleet: Overview | None = None
    why_nobody_is_notified: str | None = None
    newest_critical: Row | None = None

    @property
    def shown_runs(self) -> list[Row]:
        """The chosen run; or else the running ones, or all if none is."""
        return _shown(self.runs, self.view)

    @property
    def is_empty(self) -> bool:
        return not any(source.stored for source in self.sources)


def take_snapshot(monitor: Monitor, view: View, now: datetime) -> Snapshot:
    """The whole page at one moment."""
    with monitor.database.reading(TIME_LIMIT_S) as session:
        snapshot = with_trends(session, alarm_of(session, monitor, view, now))
        return replace(
            snapshot,
            destinations=destinations_of(session, snapshot),
            evidence=evidence_of(session, view.alert, monitor.rules) if view.alert else None,
        )


def alarm_of(session: Session, monitor: Monitor, view: View, now: datetime) -> Snapshot:
    """All that the banner and the list of alerts need. The other panels are left empty."""
    runs = session.records("panels/runs")
    span, last = span_of(session, view, now, runs)
    alerts = session.records("panels/alerts", run=view.run, rows=LIST_ROWS)
    return Snapshot(
        view=view,
        now=now,
        span=span,
        problem=monitor.writer.problem(),
        policy=monitor.policy,
        runs=runs,
        last_event=last,
        sources=source_statuses(session, monitor.sources()),
        egress=[],
        actions=[],
        usual_actions=[],
        pace=[],
        totals={"sees_traffic": session.value("panels/sees_traffic")},
        destinations=[],
        alerts=[alert for alert in alerts if alert["id"] is not None],
        alert_totals=alerts[0]["totals"],
        blind_spells=session.records("panels/blind_spells", **vars(span)),
        last_probe=None,
        evidence=None,
        mask=monitor.redactor.masked,
        why_nobody_is_notified=monitor.notifier.why_nobody_is_notified(now),
        newest_critical=next(iter(session.records("panels/newest_critical")), None),
    )


def with_trends(session: Session, alarm: Snapshot) -> Snapshot:
    """Adds what changes slowly: the charts, the figures, the boundary's test and the shift."""
    panel = partial(_panel, session, alarm)
    running = [run["run"] for run in alarm.runs if run["state"] == "running"]
    [totals] = panel("totals", active_since=alarm.now - STALLED_AFTER, running=running)
    return replace(
        alarm,
        egress=panel("egress"),
        actions=panel("actions"),
        usual_actions=panel("usual_actions", history=max(12, 60 * MINUTE // alarm.span.bucket)),
        pace=panel("pace"),
        totals=alarm.totals | totals,
        last_probe=next(iter(panel("last_probe", runs=_named(alarm.runs, alarm.view))), None),
        shift=shift_of(session, alarm.now),
    )


def destinations_of(session: Session, alarm: Snapshot) -> list[Row]:
    listed = {"rows": LIST_ROWS, "pinned": PINNED_BREACHES, "first_seen_by": alarm.view.until}
    return _panel(session, alarm, "destinations", **listed)


def _panel(session: Session, alarm: Snapshot, name: str, **more: object) -> list[Row]:
    return session.records(f"panels/{name}", run=alarm.view.run, **vars(alarm.span), **more)


def span_of(
    session: Session, view: View, now: datetime, runs: list[Row]
) -> tuple[Span, datetime | None]:
    """The time that a view covers, and the time of its last event."""
    extent = session.rows("panels/extent", run=view.run, now=now)
    first, last = extent[0] if extent else (None, None)
    return bucketed(*_ends(view, now, first, last, _shown(runs, view))), last


def bucketed(since: datetime, until: datetime, most: int = MOST_BARS) -> Span:
    minutes = (until - since) / timedelta(minutes=1) / most
    whole_days = 1440 * (int(minutes) // 1440 + 1)
    bucket = next((size for size in _BUCKET_MINUTES if size >= minutes), whole_days) * MINUTE
    return Span(to_datetime(to_micros(since) // bucket * bucket), until, bucket)


def _named(runs: list[Row], view: View) -> list[str]:
    return [run["run"] for run in _shown(runs, view)]


def _shown(runs: list[Row], view: View) -> list[Row]:
    if view.run is not None:
        return [run for run in runs if run["run"] == view.run]
    return [run for run in runs if run["state"] == "running"] or runs


def _ends(
    view: View, now: datetime, first: datetime | None, last: datetime | None, runs: list[Row]
) -> tuple[datetime, datetime]:
    length = None if view.is_range else WINDOWS[view.window]
    ended = bool(runs) and all(run["state"] == "ended" for run in runs)
    long_past = length is None and last is not None and now - last > timedelta(hours=8)
    until = last if last and (ended or long_past) else now
    if view.until:
        # A range holds its start and not its end, so that it takes in no minute beyond it.
        until = min(view.until - timedelta(microseconds=1), now)
    since = until - length if length else min(first or until, until - timedelta(minutes=15))
    since = view.since or since
    return since, max(since, until)
