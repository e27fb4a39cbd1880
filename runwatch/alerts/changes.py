"""Compare what a rule found with its stored alerts. No database and no clock of its own."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import count

SEVERITIES = ("info", "warning", "critical")
# An ongoing spell's last_ts is kept this fresh, rather than written every second.
SPELL_REFRESH = timedelta(seconds=10)


@dataclass(frozen=True, slots=True)
class Alert:
    """A rule's row fills the fields that have no default."""

    key: str
    severity: str
    run: str | None
    agent: str | None
    destination: str | None
    title: str
    detail: str | None
    first_ts: datetime
    detected_ts: datetime
    last_ts: datetime
    count: int
    id: int = 0
    state: str = "open"
    owner: str | None = None
    resolution: str | None = None


# The alert as it is now, and the word for the log; None where it has merely grown.
Change = tuple[Alert, str | None]


def event_changes(
    found: Sequence[Alert], stored: Mapping[str, Alert], last_id: int
) -> Iterator[Change]:
    """An event-time rule speaks only of what changed, and withdraws an alert by counting zero."""
    ids = count(last_id + 1)
    for alert in found:
        old = stored.get(alert.key)
        if alert.count > 0:
            yield from _standing(alert, old, ids)
        elif old and old.state != "resolved":
            yield replace(old, state="resolved", resolution="withdrawn"), "withdrawn"


def spell_changes(
    found: Sequence[Alert], stored: Mapping[str, Alert], last_id: int, now: datetime
) -> Iterator[Change]:
    """A wall-clock rule lists all that holds now, so whatever it leaves out has cleared."""
    ids, holding = count(last_id + 1), {alert.key for alert in found}
    for alert in found:
        old = stored.get(alert.key)
        if old and old.state != "resolved":
            last_ts = now if abs(now - old.last_ts) > SPELL_REFRESH else old.last_ts
            alert = replace(
                alert, first_ts=old.first_ts, detected_ts=old.detected_ts, last_ts=last_ts
            )
        yield from _standing(alert, old, ids)
    for old in stored.values():
        if old.state != "resolved" and old.key not in holding:
            yield replace(old, state="resolved", resolution="cleared", last_ts=now), "cleared"


def _standing(alert: Alert, old: Alert | None, ids: Iterator[int]) -> Iterator[Change]:
    if old is None:
        yield replace(alert, id=next(ids)), "opened"
    elif old.state == "resolved":
        yield replace(alert, id=old.id), "reopened"
    elif SEVERITIES.index(alert.severity) > SEVERITIES.index(old.severity):
        yield replace(alert, id=old.id), "raised"
    elif (kept := replace(alert, id=old.id, state=old.state, owner=old.owner)) != old:
        yield kept, "lowered" if alert.severity != old.severity else None
