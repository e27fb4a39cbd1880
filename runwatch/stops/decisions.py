"""Record a decision: check it, make, share or withdraw its stop, and tell its alert."""

import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from runwatch.alerts.engine import Engine
from runwatch.alerts.triage import NoSuchAlertError, Triage
from runwatch.policy.model import Policy
from runwatch.stops.confirmation import GRACE_S
from runwatch.stops.states import decisions_of, subject_of
from runwatch.store.session import Row, Session

LONGEST_NAME = 80
LONGEST_REASON = 4_000
LARGEST_ID = 2**62


class DecisionError(Exception):
    """The request makes no sense as it stands."""


class NotFoundError(DecisionError):
    pass


@dataclass(frozen=True)
class Decision:
    decision: Literal["stop", "continue"]
    run: str
    agent: str | None
    alert: int | None
    who: str
    reason: str
    automatic: bool = False


def decide(
    session: Session, engine: Engine, policy: Policy, made: Decision, now: datetime
) -> tuple[int, bool]:
    """The decision's id, and whether it only repeats a stop that is under way or has worked."""
    _check(session, made)
    with session.transaction():
        found = session.records("stops/standing", grace_s=GRACE_S, **vars(made))
        standing = found[0] if found else None
        stop, repeated = None, False
        if made.decision == "stop":
            stop = _stop_for(session, policy, made, standing, now)
            repeated = standing is not None and stop == standing["id"]
        elif standing and not standing["confirmed"]:
            session.run("stops/close", id=standing["id"], closed_as="withdrawn", now=now)
        if repeated and (same := session.value("stops/same_decision", stop=stop, **vars(made))):
            return same, True
        recorded = session.value("stops/add_decision", now=now, stop=stop, **vars(made))
    _tell_alert(session, engine, made, now)
    return recorded, repeated


def vouch(
    session: Session,
    engine: Engine,
    policy: Policy,
    decision_id: int,
    who: str,
    reason: str,
    now: datetime,
) -> None:
    """A person has seen to it that the agent or run has ended."""
    _check_signed(who, reason)
    found = decisions_of(session, now, policy, decision_id=min(decision_id, LARGEST_ID))
    if not found:
        raise NotFoundError(f"there is no decision {decision_id}")
    [row] = found
    if row["state"] in ("continue", "confirmed", "ended", "retried"):
        raise DecisionError(f"decision {decision_id} awaits no confirmation. {row['says']}")
    by = f"{who}, by hand ({reason})"
    session.run("stops/confirm", id=row["stop"], now=now, by=by, ended=now, was_over=False)
    if row["alert"] is not None:
        note = f"marked {subject_of(row['run'], row['agent'])} as stopped: {reason}"
        engine.handle(Triage("note", row["alert"], who, note), now)


def _stop_for(
    session: Session, policy: Policy, made: Decision, standing: Row | None, now: datetime
) -> str:
    if standing and standing["confirmed"]:
        if standing["is_still_over"] and not standing["was_over"]:
            return str(standing["id"])
    elif standing:
        overdue = (now - standing["requested"]).total_seconds() >= policy.stop.confirm_within_s
        if not (overdue or standing["has_failed"] or standing["acted"]):
            return str(standing["id"])
        session.run("stops/close", id=standing["id"], closed_as="retried", now=now)
    stop = uuid.uuid4().hex
    session.run("stops/add_stop", id=stop, now=now, run=made.run, agent=made.agent)
    return stop


def _check(session: Session, made: Decision) -> None:
    _check_signed(made.who, made.reason)
    if not made.run:
        raise DecisionError("name the run")
    if made.agent == "":
        raise DecisionError("the agent's name is empty; for the whole run, leave the agent out")
    [(has_run, has_agent)] = session.rows("stops/known", run=made.run, agent=made.agent)
    if not has_run:
        raise NotFoundError(f"there is no run {made.run}")
    if made.agent is not None and not has_agent:
        raise NotFoundError(f"run {made.run} has no agent {made.agent}")
    if made.alert is not None and not (
        0 < made.alert < LARGEST_ID and session.value("stops/alert", id=made.alert)
    ):
        raise NotFoundError(f"there is no alert {made.alert}")
    runs = [run for (run,) in session.rows("stops/alert_runs", id=made.alert or 0)]
    if runs and made.run not in runs:
        raise DecisionError(f"alert {made.alert} is about run {runs[0]}, not {made.run}")


def _check_signed(who: str, reason: str) -> None:
    if not who.strip():
        raise DecisionError("give your name")
    if not reason.strip():
        raise DecisionError("give a reason, which the next shift will read")
    if len(who) > LONGEST_NAME:
        raise DecisionError(f"the name is longer than {LONGEST_NAME} characters")
    if len(reason) > LONGEST_REASON:
        raise DecisionError(f"the reason is longer than {LONGEST_REASON:,} characters")


def _tell_alert(session: Session, engine: Engine, made: Decision, now: datetime) -> None:
    if made.alert is None:
        return
    subject = subject_of(made.run, made.agent)
    deed = f"stop {subject}" if made.decision == "stop" else f"let {subject} continue"
    note = f"decided to {deed}: {made.reason}"
    # The policy takes no alert: a person has yet to hear of it.
    if not made.automatic and session.value("stops/alert", id=made.alert) == "open":
        with suppress(NoSuchAlertError):  # it was resolved this instant
            engine.handle(Triage("ack", made.alert, made.who, note), now)
            return
    engine.handle(Triage("note", made.alert, made.who, note), now)
