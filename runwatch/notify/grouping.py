"""Choose a target's next page. A storm is held back and summed up, and holds back nothing else."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from runwatch.notify.outbox import Pending

# Pages are counted over this long.
WINDOW = timedelta(hours=1)
# How many pages of one rule, still unanswered, go out with no pause: for an agent, a run, and all.
AGENT_PAGES, RUN_PAGES, RULE_PAGES = 10, 20, 30
# And how many for one alert that keeps coming back, answered or not.
ALERT_PAGES = 3
# Past a limit, the pause doubles with each page.
FIRST_PAUSE_S, LONGEST_PAUSE_S = 60, 600
# More alerts than this, of one rule and due together, share a page.
MOST_APART = 3


@dataclass(frozen=True, slots=True)
class Sent:
    """An alert that the target has been paged for within the window."""

    alert: int
    escalation: bool
    severity: str
    late: bool
    rule: str
    run: str | None
    agent: str | None
    unanswered: bool
    pages: int
    latest: datetime
    page: int


def next_page(due: Sequence[Pending], told: Sequence[Sent], now: datetime) -> list[Pending]:
    """The rows that go together now; none if all must wait."""
    limits = _Limits(told)
    free = [row for row in due if not any(until > now for until in limits.pauses(row))]
    pages = [page for rows in _split(free, _kind) for page in _pages(rows, limits)]
    return min(pages, key=_urgency, default=[])


def _kind(row: Pending | Sent) -> tuple[Hashable, ...]:
    return row.rule, row.severity, row.late, row.escalation


def _scopes(row: Pending | Sent) -> Iterator[tuple[Hashable, int]]:
    kind = _kind(row)
    yield kind, RULE_PAGES
    yield (kind, row.run), RUN_PAGES
    yield (kind, row.run, row.agent), AGENT_PAGES


class _Limits:
    """For each scope that is over its limit, when its pause ends."""

    def __init__(self, told: Sequence[Sent]) -> None:
        pages: dict[tuple[Hashable, int], dict[int, datetime]] = defaultdict(dict)
        self._until: dict[Hashable, datetime] = {}
        for row in told:
            self._pause((_kind(row), "alert", row.alert), row.pages - ALERT_PAGES, row.latest)
            for scope in _scopes(row) if row.unanswered else ():
                pages[scope][row.page] = row.latest
        for (name, limit), times in pages.items():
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


def _pages(rows: list[Pending], limits: _Limits) -> Iterator[list[Pending]]:
    runs = _split(rows, lambda row: row.run)
    if len(runs) > MOST_APART or limits.is_rule_crowded(rows[0]):
        yield rows
        return
    for run in runs:
        # Rows that have sat out a pause go together, or each would start another for the rest.
        if len(run) > MOST_APART or any(map(limits.pauses, run)):
            yield run
        else:
            yield from ([row] for row in run)


def _urgency(page: Sequence[Pending]) -> tuple[int, ...]:
    """A page that the target keeps refusing goes behind the rest, and so does a storm."""
    first, attempts = page[0], min(row.attempts for row in page)
    return first.severity != "critical", attempts, first.escalation, first.late, len(page), first.id


def _split(rows: Iterable[Pending], key: Callable[[Pending], Hashable]) -> list[list[Pending]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())
