"""Read and write the stored alerts, within the caller's transaction."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from runwatch.alerts.changes import Alert, Change
from runwatch.store.session import Session
from runwatch.store.tables import NUMBER, TEXT, TIME, fields_of, table_of

WITHDRAWN = "a late fact or a change of policy disproved it"

_COLUMNS = {
    "id": NUMBER, "key": TEXT, "severity": TEXT, "run": TEXT, "agent": TEXT, "destination": TEXT,
    "title": TEXT, "detail": TEXT, "state": TEXT, "first_ts": TIME, "detected_ts": TIME,
    "last_ts": TIME, "count": NUMBER, "owner": TEXT, "resolution": TEXT,
}  # fmt: skip


def stored_alerts(
    session: Session, rule: str, found: Sequence[Alert], *, unresolved_too: bool
) -> tuple[dict[str, Alert], int]:
    """By key, with the highest id in use."""
    keys = fields_of(found, key=TEXT)
    rows = session.records("alerts/stored", rule=rule, keys=keys, unresolved_too=unresolved_too)
    return {row["key"]: Alert(**row) for row in rows}, session.value("alerts/last_id")


def record(session: Session, rule: str, changes: Iterable[Change], now: datetime) -> None:
    listed = list(changes)
    if listed:
        changed = fields_of([alert for alert, _ in listed], **_COLUMNS)
        session.run("alerts/apply", changed=changed, rule=rule)
    entries = [
        (alert.id, word, alert.first_ts, None, WITHDRAWN if word == "withdrawn" else alert.title)
        for alert, word in listed
        if word
    ]
    if entries:
        _log(session, entries, now)


def acknowledge(session: Session, alert: int, who: str, note: str | None, now: datetime) -> bool:
    """False if there is no such alert, or it is resolved."""
    taken = session.rows("alerts/acknowledge", id=alert, who=who)
    if taken:
        _log(session, [(alert, "acknowledged", taken[0][0], who, note)], now)
    return bool(taken)


def _log(session: Session, entries: Sequence[Sequence[object]], now: datetime) -> None:
    table = table_of(entries, alert=NUMBER, change=TEXT, first_ts=TIME, who=TEXT, note=TEXT)
    session.run("alerts/log", entries=table, now=now)
