"""A stop that has not worked is an alert, until it has worked or somebody has dealt with it."""

from collections.abc import Sequence
from datetime import datetime

from runwatch.alerts.engine import Fault
from runwatch.policy.model import Policy
from runwatch.stopping.decisions import STUCK, standing, subject_of
from runwatch.store.session import Row

# More than these are one problem, and one alert.
MOST_APART = 5


def faults_of(stops: Sequence[Row], now: datetime, policy: Policy) -> dict[str, Fault]:
    found: dict[str, Fault] = {}
    for stop in stops:
        state, says = standing(stop, now, policy)
        if state in STUCK:
            subject = subject_of(stop["run"], stop["agent"])
            title = (
                f"{subject} is still acting after it was stopped"
                if state == "acting"
                else f"the stop of {subject} is not confirmed"
            )
            detail = f"{says} This is decision {stop['decision']}, by {stop['who']}."
            found[f"stop {stop['decision']} {state}"] = title, detail
    if len(found) > MOST_APART:
        title = f"{len(found):,} stops are not confirmed"
        return {"stop many": (title, "runwatch decisions lists them, and says what to do.")}
    return found
