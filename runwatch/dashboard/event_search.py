"""Pages of events of every type, for Explore and for an agent's timeline."""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from runwatch.dashboard.context import EARLIEST, LATEST
from runwatch.events.times import to_datetime, to_micros
from runwatch.store.session import Row, Session

SHOWN_CHARS = 2_000
# A page is mostly filled from about this many of the nearest events, which spares sorting them all.
FIRST_SEARCHED = 100_000
WIDER = 10
_CURSOR = re.compile(r"(\d{1,17})-(\d{1,17})", re.ASCII)


class Cursor(NamedTuple):
    """A position among the events that does not move as more arrive."""

    ts: datetime
    seq: int = 0

    @classmethod
    def parse(cls, text: str | None) -> Self | None:
        found = _CURSOR.fullmatch(text or "")
        return cls(to_datetime(int(found[1])), int(found[2])) if found else None

    def __str__(self) -> str:
        return f"{to_micros(self.ts)}-{self.seq}"


@dataclass(frozen=True)
class Filter:
    run: str | None = None
    agent: str | None = None
    kind: str = ""
    tool: str | None = None
    status: str | None = None
    destination: str | None = None
    text: str | None = None
    since: datetime = EARLIEST
    until: datetime = LATEST


@dataclass(frozen=True)
class EventRange:
    """Oldest first, with a cursor on each side that has more events."""

    rows: list[Row]
    earlier: Cursor | None
    later: Cursor | None


def events_around(
    session: Session, only: Filter, at: Cursor, earlier: int, later: int, chars: int = SHOWN_CHARS
) -> EventRange:
    """Up to `earlier` events before `at`, and up to `later` events from it on."""
    before = _nearest(session, only, at, earlier, is_earlier=True)
    after = _nearest(session, only, at, later, is_earlier=False)
    shown = [*before[max(0, len(before) - earlier) :], *after[:later]]
    rows = []
    if shown:
        seqs = [key.seq for key in shown]
        rows = session.records(
            "console/event_rows", seqs=seqs, lowest=min(seqs), highest=max(seqs),
            since=shown[0].ts, until=shown[-1].ts, chars=chars,
        )  # fmt: skip
    return EventRange(
        rows,
        shown[0] if len(before) > earlier else None if earlier else at,
        after[later] if len(after) > later else None if later or at.ts == LATEST else at,
    )


def _nearest(
    session: Session, only: Filter, at: Cursor, count: int, *, is_earlier: bool
) -> list[Cursor]:
    """On one side, oldest first, with one to spare if there are more."""
    found: list[Cursor] = []
    # A search of a side that is not shown may find nothing, and then reads all of that side.
    for since, until in _widening(session, only, at.ts, is_earlier) if count else ():
        wanted = count + 1 - len(found)
        limits = {"earlier": wanted if is_earlier else 0, "later": 0 if is_earlier else wanted}
        arguments = asdict(replace(only, since=since, until=until)) | at._asdict() | limits
        found += [Cursor(*row) for row in session.rows("console/event_keys", **arguments)]
        if len(found) > count:
            break
    return sorted(found)


def _widening(
    session: Session, only: Filter, start: datetime, is_earlier: bool
) -> Iterator[tuple[datetime, datetime]]:
    """Ever longer spans that cover the filter's time, from `start` outwards."""
    since, until = only.since, only.until
    for first, last, events in session.rows("console/stored_span"):
        first, last = max(first, since), min(last, until)
        start = min(max(start, first), last)
        reach = max((last - first) * min(1, FIRST_SEARCHED / events), timedelta(seconds=1))
        while is_earlier and reach < start - first:
            yield start - reach, until
            until, reach = start - reach, reach * WIDER
        while not is_earlier and reach < last - start:
            yield since, start + reach
            since, reach = start + reach, reach * WIDER
    yield since, until
