"""Which runs are finished, and which rows go with each."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated

from msgspec import Meta, Struct

from runwatch import words
from runwatch.archive.errors import ArchiveError
from runwatch.archive.tables import Rows, tables_of
from runwatch.policy.tables import Duration
from runwatch.store.session import Row, Session

# These are copied, and stay as well. They are few, and say who had which address, that a run has
# ended, and that its boundary was tested.
STAYING = ("run", "agent", "probe")
# The rules look this far around a run's own events.
MARGIN = timedelta(hours=2)

Names = Annotated[list[Annotated[str, Meta(min_length=1)]], Meta(max_length=10_000)]


class Request(Struct, forbid_unknown_fields=True):
    runs: Names = []
    older_than: str | None = None
    silent_for: str | None = None
    dry_run: bool = False

    def __post_init__(self) -> None:
        if bool(self.runs) == (self.older_than is not None):
            both = ", but not both" if self.runs else ""
            raise ValueError(f"name the runs, or give an age{both}")
        for text in (self.older_than, self.silent_for):
            length_of(text)


class Return(Struct, forbid_unknown_fields=True):
    runs: Names = []
    unattributed: bool = False

    def __post_init__(self) -> None:
        if not (self.runs or self.unattributed):
            raise ValueError("name a run to bring back")


@dataclass(frozen=True)
class Holding:
    """What one run has in the database."""

    run: str
    events: int
    since: datetime
    until: datetime
    last_seen: datetime
    last_received: datetime
    has_ended: bool
    restored: datetime | None

    def is_finished(self, now: datetime, silent_for: timedelta | None) -> bool:
        return self.has_ended or (silent_for is not None and now - self.last_seen >= silent_for)

    def why_it_stays(self, now: datetime) -> str:
        return (
            f"it is still going: it has reported no end, and its last event was "
            f"{words.ago(self.last_seen, now)}"
        )


@dataclass(frozen=True)
class Share:
    """A run; or else what belongs to no run, from before some time."""

    run: str | None
    before: datetime | None = None


@dataclass(frozen=True)
class Selection:
    """The rows that one part will hold, with the stretches in which to read them."""

    tables: list[tuple[Rows, list[Row]]]
    upto: int

    @property
    def leaving(self) -> list[Row]:
        return [each for rows, found in self.tables if leaves(rows.table.name) for each in found]

    @property
    def events(self) -> int:
        return sum(stretch["rows"] for stretch in self.leaving)


@dataclass(frozen=True)
class Outcome:
    """`done` is archived, restored, due (in a dry run) or whole; or, with a `reason`, left or
    damaged.
    """

    run: str | None
    done: str
    events: int = 0
    bytes: int | None = None
    folder: str | None = None
    reason: str | None = None


def length_of(text: str | None) -> timedelta | None:
    return None if text is None else timedelta(seconds=Duration(text).seconds)


def leaves(table: str) -> bool:
    """DNS answers name other runs' traffic too, so they go only once none of it is stored."""
    return table not in ("dns_answers", *(f"{kind}_events" for kind in STAYING))


def holdings(session: Session, run: str | None = None) -> list[Holding]:
    return [Holding(**row) for row in session.records("archive/holdings", staying=STAYING, run=run)]


def chosen(session: Session, asked: Request, now: datetime) -> tuple[list[Share], list[Outcome]]:
    """What is to go, and what was asked for but must stay. A named run that cannot go fails all."""
    held, silent_for = holdings(session), length_of(asked.silent_for)
    if age := length_of(asked.older_than):
        old = [each for each in held if each.events and now - each.last_seen >= age]
        going = [each for each in old if not each.is_finished(now, silent_for)]
        shares = [Share(each.run) for each in old if each not in going]
        left = [Outcome(e.run, "left", e.events, reason=e.why_it_stays(now)) for e in going]
        return [*shares, Share(None, now - age)], left
    by_name = {each.run: each for each in held}
    for run in asked.runs:
        if run not in by_name:
            raise ArchiveError(f"there is no run {run}")
        if not by_name[run].is_finished(now, silent_for):
            raise ArchiveError(
                f"cannot archive {run}: {by_name[run].why_it_stays(now)}. If it died without a "
                "word, say how long a silence means that, as in --silent-for 24h"
            )
    return [Share(run) for run in dict.fromkeys(asked.runs)], []


def select(session: Session, share: Share, gone: Sequence[str | None] = ()) -> Selection:
    """`gone` are the runs that a dry run takes to have left already."""
    tables, upto = tables_of(session), session.value("store/last_seq")
    events = [table for table in tables.values() if table.holds_events]
    if share.run is None:
        stored = [each for each in holdings(session) if each.events and each.run not in gone]
        given = {
            "upto": upto,
            "before": share.before,
            "starts": [each.since - MARGIN for each in stored],
            "ends": [each.until + MARGIN for each in stored],
        }
        wanted = [Rows.chosen(t, "rows_of_no_run", **given) for t in events if leaves(t.name)]
        wanted.append(Rows.chosen(tables["rejected_records"], "old_rejects", **given))
    else:
        [held] = holdings(session, share.run)
        earlier = session.records("archive/parts", states=["archived"])
        copied = max((part["upto"] for part in earlier if part["run"] == share.run), default=0)
        given = {"run": share.run, "upto": upto, "since": held.since, "until": held.until}
        wanted = [
            Rows.chosen(t, "rows_of_run", after=0 if leaves(t.name) else copied, **given)
            for t in events
        ]
        wanted.append(Rows.chosen(tables["dns_answers"], "answers_of_run", **given))
    return Selection([(rows, found) for rows in wanted if (found := rows.stretches(session))], upto)


def dry_run(session: Session, asked: Request, folder: str, now: datetime) -> list[Outcome]:
    shares, left = chosen(session, asked, now)
    gone = [share.run for share in shares]
    due = [Outcome(s.run, "due", select(session, s, gone).events, folder=folder) for s in shares]
    return [*(each if each.events else nothing_in(each.run) for each in due), *left]


def nothing_in(run: str | None) -> Outcome:
    return Outcome(run, "left", reason="nothing of it remains to be archived")
