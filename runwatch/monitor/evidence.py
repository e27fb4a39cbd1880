"""What lies behind an alert: who is in it, their connections, and the commands that caused them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from runwatch.alerts.details import Details, details_of
from runwatch.alerts.rules import Rule
from runwatch.root_cause import Cause, activity_of, cause_among
from runwatch.store.session import Row, Session


@dataclass(frozen=True)
class Evidence:
    """The traffic and the actions are those of `focus`: the alert, as one of its agents has it."""

    alert: Row
    traffic: list[Row]
    actions: list[Row]
    story: Details | None = None
    agents: list[Row] = field(default_factory=list)
    focus: Row = field(default_factory=dict)

    @property
    def cause(self) -> Cause | None:
        return cause_among(self.focus or self.alert, self.traffic, self.actions)


def evidence_of(
    session: Session, alert_id: int, rules: Sequence[Rule], whose: tuple[str, str] | None = None
) -> Evidence | None:
    if trail := activity_of(session, alert_id, whose):
        return Evidence(**vars(trail), story=details_of(session, trail.focus, rules))
    return None
