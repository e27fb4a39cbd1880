"""Queue a notification when an alert opens or gets worse, unless its events were imported."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from runwatch.alerts.changes import Alert, Change
from runwatch.events.validation import SHAPES
from runwatch.policy.sources import IMPORT_SOURCE
from runwatch.store.session import Session
from runwatch.store.tables import NUMBER, TEXT, TRUTH, fields_of, table_of

# Flow logs come about ten minutes behind even when all is well, and must still escalate.
LATE_AFTER = timedelta(minutes=15)

_NOTIFYING = ("opened", "raised", "reopened", "woke")


class EventRange(NamedTuple):
    """The stored events that caused a change: those after these sequence numbers."""

    after: int
    # A stored watermark lags, so after a restart the range begins with events seen before.
    live_after: int


def is_current(moment: datetime, now: datetime, skews: Collection[timedelta]) -> bool:
    """By this machine's clock, or by that of a sender which is behind by one of `skews`."""
    return now - moment <= LATE_AFTER or any(abs(now - it - moment) <= LATE_AFTER for it in skews)


def enqueue(
    session: Session,
    rule: str,
    changes: Sequence[Change],
    now: datetime,
    reads: Sequence[str] | None,
    *,
    by_sighting: bool = True,
    skews: Collection[timedelta] = (),
    events: EventRange | None = None,
) -> tuple[list[Change], bool]:
    """Returns the changes with each alert's `arrival` set, and whether anything was queued.

    `reads` is None for a wall-clock rule. A change that is not `by_sighting`, such as the end of a
    snooze, is never late, however old the alert is.
    """
    candidates = [
        alert
        for alert, change in changes
        if change in _NOTIFYING or (alert.state == "open" and alert.arrival != "live")
    ]
    imported: set[int] = set()
    if candidates and reads is not None:
        imported = _imported(session, rule, candidates, reads, events, _older(changes))
    may_be_late = by_sighting and reads is not None
    arrivals = {
        alert.id: "late" if may_be_late and not is_current(alert.last_ts, now, skews) else "live"
        for alert in candidates
    } | dict.fromkeys(imported, "import")
    updated, queued = [], []
    for alert, change in changes:
        arrival = arrivals.get(alert.id)
        if arrival and (reason := _reason(change, alert.arrival, arrival)):
            queued.append((alert.id, reason, alert.severity, arrival == "late"))
        if arrival and (change in _NOTIFYING or arrival != "import"):
            alert = replace(alert, arrival=arrival)
        updated.append((alert, change))
    if queued:
        table = table_of(queued, alert=NUMBER, reason=TEXT, severity=TEXT, late=TRUTH)
        session.run("alerts/queue_notifications", queued=table, now=now)
    return updated, bool(queued)


def _reason(change: str | None, before: str | None, arrival: str) -> str | None:
    if arrival == "import":
        return None
    if change in _NOTIFYING:
        return change
    if before in (None, "import"):
        return "opened"  # nobody was notified then, and it is still happening
    return "ongoing" if arrival == "live" else None


def _older(changes: Sequence[Change]) -> list[Alert]:
    """Those whose latest moment may be live although an import has changed them."""
    return [
        alert
        for alert, change in changes
        if change in ("raised", "reopened") or (alert.state == "open" and alert.arrival == "import")
    ]


def _imported(
    session: Session,
    rule: str,
    alerts: Sequence[Alert],
    reads: Sequence[str],
    events: EventRange | None,
    older: Sequence[Alert],
) -> set[int]:
    [(any_imported, any_live)] = session.rows("alerts/ways_in", imports=IMPORT_SOURCE)
    if not (any_imported and any_live):
        return {alert.id for alert in alerts if any_imported}
    asked = fields_of(alerts, id=NUMBER, key=TEXT, arrival=TEXT)
    # A rule that waits for time to pass is set off by any event, but is about earlier ones.
    is_timeout = "heartbeat" in reads and "action" in reads and len(reads) < len(SHAPES)
    rows = session.rows(
        "alerts/imported", asked=asked, rule=rule, imports=IMPORT_SOURCE, by_start=is_timeout,
        reads=["action", "run"] if is_timeout else list(reads),
    )  # fmt: skip
    if older and events:
        rows += session.rows(
            "alerts/import_led", asked=fields_of(older, id=NUMBER, arrival=TEXT),
            imports=IMPORT_SOURCE, reads=list(reads), **events._asdict(),
        )  # fmt: skip
    return {alert for (alert,) in rows}
