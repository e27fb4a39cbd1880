"""Acknowledge, snooze, resolve or annotate an alert, and reopen it when it grows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

from runwatch import words
from runwatch.alerts import storage
from runwatch.alerts.changes import VERDICTS, Alert, Change, reopened
from runwatch.store.session import Row, Session

# A longer snooze would be forgotten.
LONGEST_SNOOZE = timedelta(days=7)

Operation = Literal["ack", "snooze", "resolve", "note"]


class TriageError(Exception):
    """The request is not valid."""


class NoSuchAlertError(TriageError):
    pass


@dataclass(frozen=True)
class Triage:
    operation: Operation
    alert: int
    who: str
    note: str | None = None
    until: datetime | None = None
    verdict: str | None = None


def handle(session: Session, request: Triage, now: datetime, wall_clock: set[str]) -> None:
    """Within the caller's transaction. The `wall_clock` rules' alerts clear themselves."""
    stored = storage.stored_alert(session, request.alert)
    if stored is None:
        raise NoSuchAlertError(f"there is no alert {request.alert}")
    rule, alert = stored
    who, note = request.who, request.note
    if not who.strip():
        raise TriageError("give your name")
    if request.operation == "note":
        if not (note and note.strip()):
            raise TriageError("the note is empty")
        storage.log(session, alert, "noted", who, note, now)
        return
    # A verdict may be corrected, but nothing else is left to do with a resolved alert.
    if alert.state == "resolved" and not (request.operation == "resolve" and alert.is_handled):
        raise NoSuchAlertError(f"there is no unresolved alert {alert.id}: it is {alert.resolution}")
    if request.operation == "ack":
        storage.acknowledge(session, alert, who, note, now)
        return
    if request.operation == "snooze":
        until = _expiry(request.until, now)
        alert, outcome = replace(alert, snoozed_until=until), f"snoozed until {words.stamp(until)}"
    else:
        if rule in wall_clock:
            raise TriageError(
                f"alert {alert.id} still holds, and clears by itself; acknowledge or snooze it"
            )
        verdict = _verdict(request.verdict)
        alert = replace(alert, state="resolved", resolution=verdict, snoozed_until=None)
        outcome = f"resolved as {verdict}"
    storage.save(session, rule, [replace(alert, owner=who, reopened=None)])
    change, _, detail = outcome.partition(" ")
    storage.log(session, alert, change, who, f"{detail}: {note}" if note else detail, now)
    storage.record_scope(session, alert.id)


def outgrown(session: Session, among: Sequence[int] | None = None) -> Iterator[tuple[str, Change]]:
    """Handled alerts that now hold more than was handled, each with its rule."""
    for row in session.records("alerts/outgrown", among=among):
        if stored := storage.stored_alert(session, row["alert"]):
            rule, alert = stored
            yield rule, (reopened(alert, alert, _growth(row)), "reopened")


def ended_snoozes(session: Session, now: datetime) -> Iterator[tuple[str, Change]]:
    for row in session.records("alerts/ended_snoozes", now=now):
        rule, alert = row.pop("rule"), Alert(**row)
        yield rule, (replace(alert, state="open", owner=None, snoozed_until=None), "woke")


def _growth(row: Row) -> str:
    subject = row["subject"]
    return {
        "agent": f"now there is a new agent, {subject}",
        "destination": f"now there is a new destination, {subject}",
        "write": f"now there is a first write to {subject}",
        "bytes": f"now {words.size(row['bytes'] or 0)} have gone to {subject}, ten times as much",
    }[row["growth"]]


def _expiry(until: datetime | None, now: datetime) -> datetime:
    if until is None or until <= now:
        raise TriageError("a snooze must end in the future")
    if until - now > LONGEST_SNOOZE:
        raise TriageError("a snooze lasts at most 7 days; for longer, use [[run.expect]]")
    return until


def _verdict(given: str | None) -> str:
    verdict = (given or "").strip().lower().replace("-", " ").replace("_", " ")
    if verdict not in VERDICTS:
        raise TriageError("the verdict is one of real, expected and false-alarm")
    return verdict
