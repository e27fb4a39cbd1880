"""Put a log's events under the run and the agent that they were first stored under."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from runwatch.events.model import Event
from runwatch.events.times import DAY, to_datetime
from runwatch.store.batch import Batch
from runwatch.store.session import Session
from runwatch.store.tables import TEXT, table_of

# Inspect's own ids start with a uuid. In its older logs they are made from the sample's name.
_INSPECT_ID = re.compile(r"[A-Za-z0-9]{22}(?:[.:]|$)")
_CODEX_ID = re.compile(r"(?:call|message)_[A-Za-z0-9]{24}")


class _Copies(NamedTuple):
    """How to tell a copy in one format."""

    format: str
    may_be_one: Callable[[Event], object]
    # From an event's id, time and run, what it has in common with its original and nothing else.
    identity: Callable[[str | None, int, str | None], object]
    most_apart: int


_COPIES = (
    # A retried task copies its finished samples. The hook and the log time one event differently.
    _Copies("inspect", lambda e: _INSPECT_ID.match(e.id or ""), lambda id_, _ts, _run: id_, DAY),
    # A resumed conversation copies its history. Some models number their calls, so ids can recur.
    _Copies("claude-code", lambda e: e.id, lambda *all_three: all_three, 0),
    # A forked session copies its parent's calls and messages, which may be given new times.
    _Copies(
        "codex",
        lambda e: _CODEX_ID.match(e.id or ""),
        lambda id_, _ts, run: (id_, run),
        30 * DAY,
    ),
)


def adopt_runs(session: Session, batch: Batch) -> dict[str, str]:
    """Returns the name that each log's run now has."""
    names = {}
    for harness in batch.harnesses:
        run = session.value("store/harness_run", ids=list(harness.ids)) or harness.otherwise
        names[harness.run] = run = run or harness.run
        for event in batch.events if run != harness.run else ():
            if event.run == harness.run:
                _move(event, run, event.agent and event.agent + harness.agent_suffix)
    return names


def adopt_copies(session: Session, batches: Sequence[Batch]) -> None:
    """Some logs start with a copy of an earlier one, under a new run or agent.

    Under the first names the copies have the keys of the originals, and so are dropped as repeats.
    """
    for copies in _COPIES:
        by_type: defaultdict[str, list[Event]] = defaultdict(list)
        for batch in batches:
            # An event does not say its format, so a batch that mixes several is left as it is.
            for event in batch.events if batch.formats[copies.format] == len(batch.events) else ():
                if event.type != "run" and copies.may_be_one(event):
                    by_type[event.type].append(event)
        for kind, events in by_type.items():
            _adopt(session, kind, events, copies)


def _adopt(session: Session, kind: str, events: list[Event], copies: _Copies) -> None:
    moments = [event.ts for event in events]
    stored = session.rows(
        "store/first_holders",
        table=f"{kind}_events",
        offered=table_of({(event.id,) for event in events}, id=TEXT),
        since=to_datetime(min(moments) - copies.most_apart),
        until=to_datetime(max(moments) + copies.most_apart),
    )
    # The original may be in this same commit.
    offered = [(event.id, event.ts, event.run, event.agent) for event in events]
    first: dict[object, tuple[str | None, str | None]] = {}
    for event_id, ts, run, agent in (*stored, *offered):
        first.setdefault(copies.identity(event_id, ts, run), (run, agent))
    # A call's start and its end stay together, even if only the start is a copy.
    calls: defaultdict[object, list[Event]] = defaultdict(list)
    for event in events:
        calls[event.run, event.agent, event.id].append(event)
    for halves in calls.values():
        start = halves[0]
        holder = first[copies.identity(start.id, start.ts, start.run)]
        for event in halves:
            _move(event, *holder)


def _move(event: Event, run: str | None, agent: str | None) -> None:
    event.run, event.agent = run, agent
    event.key = event.identity() if event.id else event.key
