"""Read and write the stored alerts, within the caller's transaction."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from runwatch.alerts.changes import Alert, Change
from runwatch.store.session import Session
from runwatch.store.tables import NUMBER, TEXT, TIME, fields_of, table_of

WITHDRAWN = "a late fact or a change of policy disproved it"
MERGED = "it is part of a flood, which has one alert"

_COLUMNS = {
    "id": NUMBER, "key": TEXT, "severity": TEXT, "run": TEXT, "agent": TEXT, "destination": TEXT,
    "title": TEXT, "detail": TEXT, "state": TEXT, "first_ts": TIME, "detected_ts": TIME,
    "last_ts": TIME, "count": NUMBER, "owner": TEXT, "resolution": TEXT, "snoozed_until": TIME,
    "arrival": TEXT, "reopened": TEXT,
}  # fmt: skip


def stored_alerts(
    session: Session, rule: str, found: Sequence[Alert], *, unresolved_too: bool
) -> tuple[dict[str, Alert], int]:
    """By key, with the highest id in use."""
    keys = [alert.key for alert in found]
    return alerts_with_keys(session, rule, keys, unresolved_too=unresolved_too)


def alerts_with_keys(
    session: Session, rule: str, keys: Iterable[str], *, unresolved_too: bool
) -> tuple[dict[str, Alert], int]:
    table = table_of([(key,) for key in keys], key=TEXT)
    rows = session.records("alerts/stored", rule=rule, keys=table, unresolved_too=unresolved_too)
    return {row["key"]: Alert(**row) for row in rows}, session.value("alerts/last_id")


def stored_alert(session: Session, alert: int) -> tuple[str, Alert] | None:
    """With its rule."""
    for row in session.records("alerts/one", id=alert):
        return row.pop("rule"), Alert(**row)
    return None


def record(session: Session, rule: str, changes: Iterable[Change], now: datetime) -> None:
    listed = list(changes)
    alerts = [alert for alert, _ in listed]
    if any(word != "opened" for _, word in listed):
        save(session, rule, alerts)
    elif alerts:  # a third of the time of a merge, and somebody may be waiting for these
        session.run("alerts/add", changed=fields_of(alerts, **_COLUMNS), rule=rule)
    notes = {"withdrawn": WITHDRAWN, "merged": MERGED}
    entries = [
        (alert.id, word, alert.first_ts, None, alert.why or notes.get(word) or _news(alert, word))
        for alert, word in listed
        if word
    ]
    if entries:
        _log(session, entries, now)
    lapsed = (alert for alert, word in listed if word not in (None, "opened"))
    if uncovered := [alert for alert in lapsed if not alert.is_handled]:
        session.run("alerts/drop_scope", uncovered=fields_of(uncovered, id=NUMBER))


def save(session: Session, rule: str, alerts: Sequence[Alert]) -> None:
    session.run("alerts/apply", changed=fields_of(alerts, **_COLUMNS), rule=rule)


def log(
    session: Session, alert: Alert, word: str, who: str, note: str | None, now: datetime
) -> None:
    _log(session, [(alert.id, word, alert.first_ts, who, note)], now)


def acknowledge(session: Session, alert: int, who: str, note: str | None, now: datetime) -> bool:
    """False if there is no such alert, or it is resolved."""
    taken = session.rows("alerts/acknowledge", id=alert, who=who)
    if taken:
        _log(session, [(alert, "acknowledged", taken[0][0], who, note)], now)
        cover(session, alert)
    return bool(taken)


def cover(session: Session, alert: int) -> None:
    """Note what the alert holds now, which is all that handling it speaks for."""
    session.run("alerts/drop_scope", uncovered=table_of([(alert,)], id=NUMBER))
    session.run("alerts/record_scope", id=alert)


def _news(alert: Alert, word: str) -> str:
    return alert.reopened if alert.reopened and word == "reopened" else alert.title


def _log(session: Session, entries: Sequence[Sequence[object]], now: datetime) -> None:
    table = table_of(entries, alert=NUMBER, change=TEXT, first_ts=TIME, who=TEXT, note=TEXT)
    session.run("alerts/log", entries=table, now=now)
