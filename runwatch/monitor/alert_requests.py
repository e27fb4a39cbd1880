"""Alerts as the API and the terminal read and handle them."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from runwatch.alerts.details import details_of
from runwatch.alerts.engine import Engine
from runwatch.alerts.rules import Rule
from runwatch.alerts.triage import NoSuchAlertError, Operation, Triage, TriageError
from runwatch.events import times
from runwatch.monitor.evidence import evidence_of
from runwatch.monitor.status import alerts_of
from runwatch.policy.tables import Duration
from runwatch.store.database import Database
from runwatch.store.readonly import plain


class Request(Struct):
    """What a person sends with any deed."""

    by: Annotated[str, Meta(min_length=1, max_length=80)] = "operator"
    note: Annotated[str, Meta(max_length=4_000)] | None = None
    duration: str | None = field(default=None, name="for")
    until: str | None = None
    verdict: str | None = None


def carry_out(
    engine: Engine, database: Database, deed: Operation, alert: int, given: Request
) -> dict[str, Any]:
    """Returns the alert as it then is, and who had it before."""
    now = datetime.now(UTC)
    until = _expiry(given, now) if deed == "snooze" else None
    with database.reading() as session:
        before = session.records("panels/alert", id=alert)
    engine.handle(Triage(deed, alert, given.by, given.note, until, given.verdict), now)
    with database.reading() as session:
        [after] = session.records("panels/alert", id=alert)
    return {**plain(after), "former_owner": before[0]["owner"] if before else None}


def listed(
    database: Database, *, resolved: bool, run: str | None, agent: str | None
) -> list[dict[str, Any]]:
    alerts = alerts_of(database, resolved=resolved)
    with database.reading() as session:
        if run or agent:
            kept = {each for (each,) in session.rows("alerts/of_agent", run=run, agent=agent)}
            alerts = [
                alert
                for alert in alerts
                if alert["id"] in kept
                or (run in (None, alert["run"]) and agent in (None, alert["agent"]))
            ]
    return alerts


def told(database: Database, alert: int, rules: Sequence[Rule]) -> dict[str, Any]:
    with database.reading() as session:
        if evidence := evidence_of(session, alert, rules):
            story, cause = details_of(session, evidence.alert, rules), evidence.cause
            more = {"agents": evidence.agents, "cause": cause and asdict(cause)}
            return dict(plain(evidence.alert | asdict(story) | more))
    raise NoSuchAlertError(f"there is no alert {alert}")


def _expiry(given: Request, now: datetime) -> datetime:
    if (given.duration is None) == (given.until is None):
        raise TriageError('a snooze needs one expiry: "for" a time such as 2h, or "until" one')
    try:
        if given.duration is not None:
            return now + timedelta(seconds=Duration(given.duration).seconds)
        return times.to_datetime(times.parse_time(given.until))
    except (ValueError, OverflowError) as error:
        raise TriageError(f"the snooze's expiry: {error}") from None
