"""What lies behind an alert: its connections, the commands that caused them, and its story."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from runwatch.alerts.rules import Rule
from runwatch.alerts.story import Story, story_of
from runwatch.store.session import Row, Session


@dataclass(frozen=True)
class Cause:
    ts: datetime
    agent: str | None
    tool: str
    command: str
    # name or time, as for a connection; or last, if it is merely the agent's latest command.
    linked_by: str


@dataclass(frozen=True)
class Evidence:
    alert: Row
    traffic: list[Row]
    actions: list[Row]
    story: Story | None = None

    @property
    def cause(self) -> Cause | None:
        """The command with the best claim to have set the alert off."""
        ran = [row for row in self.actions if not row["refused"]]
        before = [row for row in ran if row["ts"] <= self.alert["detected_ts"]]
        candidates = [
            *(_of_connection(row) for row in self.traffic if row["linked_by"] == "name"),
            *(self._of_action(row, "name") for row in ran if row["names_it"]),
            *(_of_connection(row) for row in self.traffic if row["linked_by"]),
            *(self._of_action(row, "last") for row in before),
        ]
        # Other agents in the same alert have causes of their own.
        return next((c for c in candidates if self.alert["agent"] in (None, c.agent)), None)

    def _of_action(self, row: Row, linked_by: str) -> Cause:
        return Cause(row["ts"], self.alert["agent"], row["tool"], row["input"] or "", linked_by)


def evidence_of(session: Session, alert_id: int, rules: Sequence[Rule]) -> Evidence | None:
    for alert in session.records("panels/alert", id=alert_id):
        first = session.records("panels/alert_traffic", **alert) if alert["destination"] else []
        return Evidence(
            alert,
            with_causes(session, first),
            session.records("panels/alert_actions", **alert),
            story_of(session, alert, rules),
        )
    return None


def with_causes(session: Session, connections: list[Row]) -> list[Row]:
    """Each of these connections in full, in the same order, with the action that caused it."""
    if not connections:
        return []
    opened = [row["opened"] for row in connections]
    return session.records(
        "console/causes",
        connections=[row["connection"] for row in connections],
        since=min(opened),
        until=max(opened),
    )


def _of_connection(row: Row) -> Cause:
    command = row["action_input"] or ""
    return Cause(
        row["action_ts"], row["action_agent"], row["action_tool"], command, row["linked_by"]
    )
