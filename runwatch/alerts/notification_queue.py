"""Decide which changes call for a person, and leave word for the notifier."""

from collections.abc import Callable, Collection, Sequence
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

_CALLING = ("opened", "raised", "reopened", "woke")


class EventRange(NamedTuple):
    """The stored events that a change answers to: those after these sequence numbers."""

    after: int
    # A stored watermark lags, so after a restart the stretch begins with old news.
    live_after: int


def is_current(moment: datetime, now: datetime, skews: Collection[timedelta]) -> bool:
    """By this machine's clock, or by that of a sender which is behind by one of `skews`."""
    return now - moment <= LATE_AFTER or any(abs(now - it - moment) <= LATE_AFTER for it in skews)


def summoned(
    session: Session,
    rule: str,
    changes: Sequence[Change],
    now: datetime,
    reads: Sequence[str] | None,
    *,
    by_sighting: bool = True,
    skews: Collection[timedelta] = (),
    stretch: EventRange | None = None,
    on_summons: Callable[[], None] = lambda: None,
) -> list[Change]:
    """The changes, each with how its evidence arrived. `reads` is None for the wall clock.

    A change that no new sighting caused, such as a snooze ending, is not late for being about an
    old one.
    """
    asking = [
        alert
        for alert, word in changes
        if word in _CALLING or (alert.state == "open" and alert.arrival != "live")
    ]
    imported: set[int] = set()
    if asking and reads is not None:
        imported = _imported(session, rule, asking, reads, stretch, _older(changes))
    may_be_late = by_sighting and reads is not None
    arrivals = {
        alert.id: "late" if may_be_late and not is_current(alert.last_ts, now, skews) else "live"
        for alert in asking
    } | dict.fromkeys(imported, "import")
    settled, calls = [], []
    for alert, word in changes:
        arrival = arrivals.get(alert.id)
        if arrival and (reason := _reason(word, alert.arrival, arrival)):
            calls.append((alert.id, reason, alert.severity, arrival == "late"))
        if arrival and (word in _CALLING or arrival != "import"):
            alert = replace(alert, arrival=arrival)
        settled.append((alert, word))
    if calls:
        table = table_of(calls, alert=NUMBER, reason=TEXT, severity=TEXT, late=TRUTH)
        session.run("alerts/queue_notifications", calls=table, now=now)
        on_summons()
    return settled


def _reason(word: str | None, before: str | None, arrival: str) -> str | None:
    if arrival == "import":
        return None
    if word in _CALLING:
        return word
    if before in (None, "import"):
        return "opened"  # nobody was told then, and it is going on
    return "ongoing" if arrival == "live" else None


def _older(changes: Sequence[Change]) -> list[Alert]:
    """Those whose latest moment may be live although an import has changed them."""
    return [
        alert
        for alert, word in changes
        if word in ("raised", "reopened") or (alert.state == "open" and alert.arrival == "import")
    ]


def _imported(
    session: Session,
    rule: str,
    alerts: Sequence[Alert],
    reads: Sequence[str],
    stretch: EventRange | None,
    older: Sequence[Alert],
) -> set[int]:
    [(any_imported, any_live)] = session.rows("alerts/ways_in", imports=IMPORT_SOURCE)
    if not (any_imported and any_live):
        return {alert.id for alert in alerts if any_imported}
    asked = fields_of(alerts, id=NUMBER, key=TEXT, arrival=TEXT)
    # A rule that waits for time to pass is set off by any event, but is about what came before.
    waits = "heartbeat" in reads and "action" in reads and len(reads) < len(SHAPES)
    rows = session.rows(
        "alerts/imported", asked=asked, rule=rule, imports=IMPORT_SOURCE, by_start=waits,
        reads=["action", "run"] if waits else list(reads),
    )  # fmt: skip
    if older and stretch:
        rows += session.rows(
            "alerts/import_led", asked=fields_of(older, id=NUMBER, arrival=TEXT),
            imports=IMPORT_SOURCE, reads=list(reads), **stretch._asdict(),
        )  # fmt: skip
    return {alert for (alert,) in rows}
