"""Pages of events of every type, for Explore and for an agent's timeline."""

import re
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import NamedTuple, Self

from runwatch.dashboard.views.look import EARLIEST, LATEST
from runwatch.events.times import to_datetime, to_micros
from runwatch.store.session import Row, Session

SHOWN_CHARS = 2_000
_CURSOR = re.compile(r"(\d{1,17})-(\d{1,17})", re.ASCII)


class Cursor(NamedTuple):
    """A place among the events that stays where it is as more arrive."""

    ts: datetime
    seq: int = 0

    @classmethod
    def read(cls, text: str | None) -> Self | None:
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
class Stretch:
    """Oldest first, with the places from which to go on if there is more."""

    rows: list[Row]
    earlier: Cursor | None
    later: Cursor | None


def stretch_around(
    session: Session, only: Filter, at: Cursor, earlier: int, later: int, chars: int = SHOWN_CHARS
) -> Stretch:
    """So many events before `at`, and so many from it on."""
    arguments = asdict(only) | at._asdict()
    # A search of a side that is not shown may find nothing, and then reads all of that side.
    limits = {"earlier": earlier and earlier + 1, "later": later and later + 1}
    keys = [Cursor(*row) for row in session.rows("console/event_keys", **arguments, **limits)]
    before, after = [k for k in keys if k < at], [k for k in keys if k >= at]
    shown = [*before[max(0, len(before) - earlier) :], *after[:later]]
    rows = []
    if shown:
        seqs = [key.seq for key in shown]
        rows = session.records(
            "console/event_rows", seqs=seqs, lowest=min(seqs), highest=max(seqs),
            since=shown[0].ts, until=shown[-1].ts, chars=chars,
        )  # fmt: skip
    return Stretch(
        rows,
        shown[0] if len(before) > earlier else None if earlier else at,
        after[later] if len(after) > later else None if later or at.ts == LATEST else at,
    )
