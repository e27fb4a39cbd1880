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
KEPT_TYPES = ("run", "agent", "probe")
# The rules read this far around a run's own events.
MARGIN = timedelta(hours=2)

Names = Annotated[list[Annotated[str, Meta(min_length=1)]], Meta(max_length=10_000)]


class ArchiveRequest(Struct, forbid_unknown_fields=True):
    runs: Names = []
    older_than: str | None = None
    silent_for: str | None = None
    dry_run: bool = False

    def __post_init__(self) -> None:
        if bool(self.runs) == (self.older_than is not None):
            both = ", but not both" if self.runs else ""
            raise ValueError(f"name the runs, or give an age{both}")
        for text in (self.older_than, self.silent_for):
            parse_duration(text)


class RestoreRequest(Struct, forbid_unknown_fields=True):
    runs: Names = []
    unattributed: bool = False

    def __post_init__(self) -> None:
        if not (self.runs or self.unattributed):
            raise ValueError("name a run to bring back")


@dataclass(frozen=True)
class StoredRun:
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

    def why_unfinished(self, now: datetime) -> str:
        return (
            f"it is still going: it has reported no end, and its last event was "
            f"{words.ago(self.last_seen, now)}"
        )


@dataclass(frozen=True)
class Target:
    """What is to be archived: a run, or the events of no run from before some time."""

    run: str | None
    before: datetime | None = None


@dataclass(frozen=True)
class Selection:
    """The rows that one part will hold, with the ranges in which to read them."""

    tables: list[tuple[Rows, list[Row]]]
    upto: int

    @property
    def leaving(self) -> list[Row]:
        return [each for rows, found in self.tables if is_moved(rows.table.name) for each in found]

    @property
    def events(self) -> int:
        return sum(span["rows"] for span in self.leaving)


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


def parse_duration(text: str | None) -> timedelta | None:
    return None if text is None else timedelta(seconds=Duration(text).seconds)


def is_moved(table: str) -> bool:
    """DNS answers name other runs' traffic too, so they go only once none of it is stored."""
    return table not in ("dns_answers", *(f"{kind}_events" for kind in KEPT_TYPES))


def stored_runs(session: Session, run: str | None = None) -> list[StoredRun]:
    return [
        StoredRun(**row)
        for row in session.records("archive/stored_runs", staying=KEPT_TYPES, run=run)
    ]


def choose(
    session: Session, request: ArchiveRequest, now: datetime
) -> tuple[list[Target], list[Outcome]]:
    """What will move, and what must stay. Raises if a run that was named cannot move."""
    held, silent_for = stored_runs(session), parse_duration(request.silent_for)
    if age := parse_duration(request.older_than):
        old = [each for each in held if each.events and now - each.last_seen >= age]
        going = [each for each in old if not each.is_finished(now, silent_for)]
        targets = [Target(each.run) for each in old if each not in going]
        left = [Outcome(e.run, "left", e.events, reason=e.why_unfinished(now)) for e in going]
        return [*targets, Target(None, now - age)], left
    by_name = {each.run: each for each in held}
    for run in request.runs:
        if run not in by_name:
            raise ArchiveError(f"there is no run {run}")
        if not by_name[run].is_finished(now, silent_for):
            raise ArchiveError(
                f"cannot archive {run}: {by_name[run].why_unfinished(now)}. If it died without "
                "reporting an end, say how much silence counts as one, as in --silent-for 24h"
            )
    return [Target(run) for run in dict.fromkeys(request.runs)], []


def select(session: Session, target: Target, gone: Sequence[str | None] = ()) -> Selection:
    """`gone` are the runs that a dry run takes to have left already."""
    tables, upto = tables_of(session), session.value("store/last_seq")
    events = [table for table in tables.values() if table.holds_events]
    if target.run is None:
        stored = [each for each in stored_runs(session) if each.events and each.run not in gone]
        given = {
            "upto": upto,
            "before": target.before,
            "starts": [each.since - MARGIN for each in stored],
            "ends": [each.until + MARGIN for each in stored],
        }
        wanted = [Rows.from_query(t, "rows_of_no_run", **given) for t in events if is_moved(t.name)]
        wanted.append(Rows.from_query(tables["rejected_records"], "old_rejects", **given))
    else:
        [held] = stored_runs(session, target.run)
        earlier = session.records("archive/parts", states=["archived"])
        copied = max((part["upto"] for part in earlier if part["run"] == target.run), default=0)
        given = {"run": target.run, "upto": upto, "since": held.since, "until": held.until}
        wanted = [
            Rows.from_query(t, "rows_of_run", after=0 if is_moved(t.name) else copied, **given)
            for t in events
        ]
        wanted.append(Rows.from_query(tables["dns_answers"], "answers_of_run", **given))
    return Selection([(rows, found) for rows in wanted if (found := rows.ranges(session))], upto)


def dry_run(session: Session, request: ArchiveRequest, folder: str, now: datetime) -> list[Outcome]:
    targets, left = choose(session, request, now)
    gone = [target.run for target in targets]
    due = [Outcome(s.run, "due", select(session, s, gone).events, folder=folder) for s in targets]
    return [*(each if each.events else nothing_to_archive(each.run) for each in due), *left]


def nothing_to_archive(run: str | None) -> Outcome:
    return Outcome(run, "left", reason="nothing of it remains to be archived")
