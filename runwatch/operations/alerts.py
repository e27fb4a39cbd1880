"""Read alerts, and acknowledge, snooze, resolve or annotate them."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from runwatch.alerts import triage
from runwatch.alerts.details import details_of
from runwatch.alerts.rules import Rule
from runwatch.events import times
from runwatch.monitor.evidence import evidence_of
from runwatch.operations.context import Context
from runwatch.operations.registry import ById, OperationError, operation
from runwatch.policy.tables import Duration
from runwatch.store.database import Database
from runwatch.store.readonly import plain


class AlertFilter(Struct):
    resolved: bool = True
    run: str | None = None
    agent: str | None = None
    masked: bool = False


class AlertRequest(ById):
    masked: bool = False


class TriageRequest(ById):
    by: Annotated[str, Meta(min_length=1, max_length=80)] = "operator"
    note: Annotated[str, Meta(max_length=4_000)] | None = None


class SnoozeRequest(TriageRequest):
    duration: str | None = field(default=None, name="for")
    until: str | None = None


class ResolveRequest(TriageRequest):
    verdict: str | None = None


@operation("GET", "alerts")
def list_alerts(context: Context, request: AlertFilter) -> Any:
    """Lists alerts, worst first."""
    run, agent = request.run, request.agent
    with context.database.reading() as session:
        alerts = plain(session.records("alerts/list", resolved=request.resolved))
        if run or agent:
            ids = {each for (each,) in session.rows("alerts/of_agent", run=run, agent=agent)}
            alerts = [
                alert
                for alert in alerts
                if alert["id"] in ids
                or (run in (None, alert["run"]) and agent in (None, alert["agent"]))
            ]
    return context.redactor.throughout(alerts) if request.masked else alerts


@operation("GET", "alerts/{id}")
def get_alert(context: Context, request: AlertRequest) -> Any:
    """Adds `runbook`, `cause`, `agents`, `members`, `others`, `history` and `archived`."""
    alert = describe_alert(context.database, request.id, context.rules)
    return context.redactor.throughout(alert) if request.masked else alert


@operation("POST", "alerts/{id}/ack")
def acknowledge(context: Context, request: TriageRequest) -> Any:
    """Acknowledges an alert."""
    return _apply(context, "ack", request)


@operation("POST", "alerts/{id}/snooze")
def snooze(context: Context, request: SnoozeRequest) -> Any:
    """Snoozes an alert."""
    return _apply(context, "snooze", request, until=_expiry(request))


@operation("POST", "alerts/{id}/resolve")
def resolve(context: Context, request: ResolveRequest) -> Any:
    """Resolves an alert."""
    return _apply(context, "resolve", request, verdict=request.verdict)


@operation("POST", "alerts/{id}/note")
def add_note(context: Context, request: TriageRequest) -> Any:
    """Adds a note."""
    return _apply(context, "note", request)


def describe_alert(database: Database, alert: int, rules: Sequence[Rule]) -> dict[str, Any]:
    with database.reading() as session:
        if evidence := evidence_of(session, alert, rules):
            details, cause = details_of(session, evidence.alert, rules), evidence.cause
            more = {"agents": evidence.agents, "cause": cause and asdict(cause)}
            return dict(plain(evidence.alert | asdict(details) | more))
    raise triage.NoSuchAlertError(f"there is no alert {alert}")


def _apply(
    context: Context,
    action: triage.Operation,
    request: TriageRequest,
    until: datetime | None = None,
    verdict: str | None = None,
) -> dict[str, Any]:
    """Returns the alert as it then is, and who had it before."""
    with context.database.reading() as session:
        before = session.records("panels/alert", id=request.id)
    change = triage.Triage(action, request.id, request.by, request.note, until, verdict)
    context.engine.handle(change, datetime.now(UTC))
    with context.database.reading() as session:
        [after] = session.records("panels/alert", id=request.id)
    return {**plain(after), "former_owner": before[0]["owner"] if before else None}


def _expiry(request: SnoozeRequest) -> datetime:
    if (request.duration is None) == (request.until is None):
        reason = 'a snooze needs one expiry: "for" a time such as 2h, or "until" one'
        raise OperationError(400, reason)
    try:
        if request.duration is not None:
            return datetime.now(UTC) + timedelta(seconds=Duration(request.duration).seconds)
        return times.to_datetime(times.parse_time(request.until))
    except (ValueError, OverflowError) as error:
        raise OperationError(400, f"the snooze's expiry: {error}") from None
