"""The state of each stop in words, and the alert for one that has not worked."""

from collections.abc import Sequence
from datetime import datetime

from runwatch import words
from runwatch.alerts.engine import Fault
from runwatch.policy.model import Policy
from runwatch.store.session import Row, Session

MOST_LISTED = 500
# The states in which something may still be running that somebody wanted stopped.
STUCK = ("unconfirmed", "acting")
UNDER_WAY = ("requested", "delivered")

_INTERNAL = ("requested", "was_over", "acted", "closed_as")
_BY_HAND = "stop it again, or end it by hand and mark it as stopped"

# More than these are one problem, and one alert.
MOST_APART = 5


def decisions_of(
    session: Session,
    now: datetime,
    policy: Policy,
    *,
    run: str | None = None,
    agent: str | None = None,
    alert: int | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    decision_id: int | None = None,
) -> list[Row]:
    """Newest first: the `decisions` view with `state`, `says`, and `stop`, the harness's id for it.

    An agent's decisions include those about its whole run.
    """
    rows = session.records(
        "stops/decisions", id=decision_id, run=run, agent=agent, alert=alert, since=since,
        until=until, rows=MOST_LISTED,
    )  # fmt: skip
    for row in rows:
        row["state"], row["says"] = state_of(row, now, policy)
    return [{key: row[key] for key in row if key not in _INTERNAL} for row in rows]


def subject_of(run: str, agent: str | None) -> str:
    return f"run {run}" if agent is None else f"agent {agent} of run {run}"


def state_of(stop: Row, now: datetime, policy: Policy) -> tuple[str, str]:
    """Its state, and one sentence on it."""
    if stop["requested"] is None:
        return "continue", "It was left to continue."
    failed = f" ({stop['problem']})" if stop["problem"] else ""
    if stop["was_over"]:
        return "ended", f"It had already ended, so its harness had nothing to stop{failed}."
    if stop["confirmed"]:
        took = words.span((stop["confirmed"] - stop["requested"]).total_seconds())
        late = ", although the stop had been withdrawn" if stop["closed_as"] == "withdrawn" else ""
        return "confirmed", f"Stopped{late}: confirmed after {took} by {stop['confirmed_by']}."
    if stop["closed_as"]:
        return _closed(stop)
    if stop["acted"]:
        return "acting", (
            "STILL ACTING after it was reported to have ended: take its sandbox down by hand, "
            "and mark it as stopped."
        )
    overdue = (now - stop["requested"]).total_seconds() >= policy.stop.confirm_within_s
    if stop["delivered"]:
        taken = f"to {stop['delivered_by']}, but nothing shows that it has ended{failed}"
        if overdue:
            return "unconfirmed", f"NOT CONFIRMED: it was delivered {taken}; {_BY_HAND}."
        return "delivered", f"Delivered to {stop['delivered_by']}; waiting for it to end{failed}."
    if overdue:
        return "unconfirmed", (
            f"NOT CONFIRMED: no harness has taken the stop{failed}, so assume that it is still "
            f"running; {_BY_HAND}."
        )
    return "requested", f"Requested; waiting for its harness to take it{failed}."


def _closed(stop: Row) -> tuple[str, str]:
    if stop["closed_as"] == "retried":
        return "retried", "It was not confirmed, and a later stop took its place."
    if stop["closed_as"] == "outlived":
        return "lapsed", "Never confirmed; a later run has taken the name, and is left alone."
    if stop["closed_as"] == "expired":
        return "lapsed", "Never confirmed, and no longer offered; stop it again if it still runs."
    if stop["delivered"]:
        return "withdrawn", (
            f"Withdrawn, but {stop['delivered_by']} already had it, so it may still take effect."
        )
    return "withdrawn", "Withdrawn before any harness said that it had it."


def faults_of(stops: Sequence[Row], now: datetime, policy: Policy) -> dict[str, Fault]:
    found: dict[str, Fault] = {}
    for stop in stops:
        state, sentence = state_of(stop, now, policy)
        if state in STUCK:
            subject = subject_of(stop["run"], stop["agent"])
            title = (
                f"{subject} is still acting after it was stopped"
                if state == "acting"
                else f"the stop of {subject} is not confirmed"
            )
            detail = f"{sentence} This is decision {stop['decision']}, by {stop['who']}."
            found[f"stop {stop['decision']} {state}"] = title, detail
    if len(found) > MOST_APART:
        title = f"{len(found):,} stops are not confirmed"
        return {"stop many": (title, "runwatch decisions lists them, and says what to do.")}
    return found
