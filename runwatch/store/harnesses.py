"""Put a log's events under the run and the agent that they were first stored under."""

import re
from collections import defaultdict
from collections.abc import Sequence

from runwatch.events.model import Event
from runwatch.events.times import DAY, to_datetime
from runwatch.store.batch import Batch
from runwatch.store.session import Session
from runwatch.store.tables import TEXT, table_of

# Inspect's own ids start with a uuid. In its older logs they are made from the sample's name.
_RANDOM_ID = re.compile(r"[A-Za-z0-9]{22}(?:[.:]|$)")
# The hook and the log give one event different times, as when a call waited for approval.
_SAME_EVENT = DAY
_COPIED_TYPES = ("agent", "action", "message")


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

    A retried Inspect task copies its finished samples, and a resumed Claude Code conversation its
    history. Under the first names the copies have the keys of the originals, and so are repeats.
    """
    for kind in _COPIED_TYPES:
        if events := [
            e for e in _read_as("inspect", kind, batches) if _RANDOM_ID.match(e.id or "")
        ]:
            _adopt(session, kind, events, ids_are_unique=True)
        if events := _read_as("claude-code", kind, batches):
            _adopt(session, kind, events, ids_are_unique=False)


def _read_as(form: str, kind: str, batches: Sequence[Batch]) -> list[Event]:
    """An event does not say its format, so a batch that mixes several is left as it is."""
    pure = (batch for batch in batches if batch.formats[form] == len(batch.events))
    return [event for batch in pure for event in batch.events if event.type == kind and event.id]


def _adopt(session: Session, kind: str, events: list[Event], *, ids_are_unique: bool) -> None:
    """An id that a model chose may come again by chance, so its run and time must agree too."""
    slack, moments = _SAME_EVENT if ids_are_unique else 0, [event.ts for event in events]
    stored = session.rows(
        "store/first_holders",
        table=f"{kind}_events",
        offered=table_of({(event.id,) for event in events}, id=TEXT),
        since=to_datetime(min(moments) - slack),
        until=to_datetime(max(moments) + slack),
    )
    # The original may be in this same commit.
    offered = [(event.id, event.ts, event.run, event.agent) for event in events]
    first: dict[object, tuple[str | None, str | None]] = {}
    for event_id, ts, run, agent in (*stored, *offered):
        first.setdefault(event_id if ids_are_unique else (event_id, ts, run), (run, agent))
    # A call's start and its end stay together, even if only the start is a copy.
    calls: defaultdict[object, list[Event]] = defaultdict(list)
    for event in events:
        calls[event.run, event.agent, event.id].append(event)
    for halves in calls.values():
        start = halves[0]
        holder = first[start.id if ids_are_unique else (start.id, start.ts, start.run)]
        for event in halves:
            _move(event, *holder)


def _move(event: Event, run: str | None, agent: str | None) -> None:
    event.run, event.agent = run, agent
    event.key = event.identity() if event.id else event.key
