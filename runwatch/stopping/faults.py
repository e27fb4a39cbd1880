"""A stop that has not worked is an alert, until it has worked or somebody has dealt with it."""

from collections.abc import Sequence
from datetime import datetime

from runwatch import words
from runwatch.alerts.engine import Fault
from runwatch.policy.model import Policy
from runwatch.stopping.decisions import STUCK, standing, subject_of
from runwatch.store.session import Row

# Beyond these, the rest share one alert.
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
    if (more := len(found) - MOST_APART) > 1:
        title = f"{words.counted(more, 'more stop')} are not confirmed"
        rest = title, "runwatch decisions lists them, and says what to do."
        return {**dict(list(found.items())[:MOST_APART]), "stop others": rest}
    return found
