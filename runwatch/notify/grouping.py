"""Choose a target's next notification. A storm is grouped and throttled, and delays no other."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from runwatch.notify.outbox import Pending

# Notifications are counted over this long.
WINDOW = timedelta(hours=1)
# How many unacknowledged notifications of one rule go with no pause: for an agent, a run, and all.
AGENT_LIMIT, RUN_LIMIT, RULE_LIMIT = 10, 20, 30
# And how many for one alert that keeps coming back, acknowledged or not.
ALERT_LIMIT = 3
# Past a limit, the pause doubles with each notification.
FIRST_PAUSE_S, LONGEST_PAUSE_S = 60, 600
# More alerts than this, of one rule and due together, share a notification.
MOST_APART = 3


@dataclass(frozen=True, slots=True)
class Sent:
    """An alert that the target has been notified of within the window."""

    alert: int
    escalation: bool
    severity: str
    late: bool
    rule: str
    run: str | None
    agent: str | None
    unanswered: bool
    notifications: int
    latest: datetime
    notification: int


def next_group(due: Sequence[Pending], sent: Sequence[Sent], now: datetime) -> list[Pending]:
    """The rows that go together now; none if all must wait."""
    limits = _Limits(sent)
    free = [row for row in due if not any(until > now for until in limits.pauses(row))]
    groups = [group for rows in _split(free, _kind) for group in _groups(rows, limits)]
    return min(groups, key=_urgency, default=[])


def _kind(row: Pending | Sent) -> tuple[Hashable, ...]:
    return row.rule, row.severity, row.late, row.escalation


def _scopes(row: Pending | Sent) -> Iterator[tuple[Hashable, int]]:
    kind = _kind(row)
    yield kind, RULE_LIMIT
    yield (kind, row.run), RUN_LIMIT
    yield (kind, row.run, row.agent), AGENT_LIMIT


class _Limits:
    """For each scope that is over its limit, when its pause ends."""

    def __init__(self, sent: Sequence[Sent]) -> None:
        groups: dict[tuple[Hashable, int], dict[int, datetime]] = defaultdict(dict)
        self._until: dict[Hashable, datetime] = {}
        for row in sent:
            self._pause(
                (_kind(row), "alert", row.alert), row.notifications - ALERT_LIMIT, row.latest
            )
            for scope in _scopes(row) if row.unanswered else ():
                groups[scope][row.notification] = row.latest
        for (name, limit), times in groups.items():
            self._pause(name, len(times) - limit, max(times.values()))

    def pauses(self, row: Pending) -> list[datetime]:
        if row.reason == "repeated":
            return []
        names = [(_kind(row), "alert", row.alert), *(name for name, _ in _scopes(row))]
        return [self._until[name] for name in names if name in self._until]

    def is_rule_crowded(self, row: Pending) -> bool:
        return _kind(row) in self._until

    def _pause(self, name: Hashable, excess: int, latest: datetime) -> None:
        if excess >= 0:
            pause_s = min(FIRST_PAUSE_S * 2 ** min(excess, 16), LONGEST_PAUSE_S)
            self._until[name] = latest + timedelta(seconds=pause_s)


def _groups(rows: list[Pending], limits: _Limits) -> Iterator[list[Pending]]:
    runs = _split(rows, lambda row: row.run)
    if len(runs) > MOST_APART or limits.is_rule_crowded(rows[0]):
        yield rows
        return
    for run in runs:
        # Rows that have sat out a pause go together, or each would start another for the others.
        if len(run) > MOST_APART or any(map(limits.pauses, run)):
            yield run
        else:
            yield from ([row] for row in run)


def _urgency(group: Sequence[Pending]) -> tuple[int, ...]:
    """A group that the target keeps refusing goes last, and so does a storm."""
    first, attempts = group[0], min(row.attempts for row in group)
    return (
        first.severity != "critical",
        attempts,
        first.escalation,
        first.late,
        len(group),
        first.id,
    )


def _split(rows: Iterable[Pending], key: Callable[[Pending], Hashable]) -> list[list[Pending]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())
