"""Search for a new canary in the events that were decoded before the policy had it."""

from collections.abc import Iterable, Mapping
from typing import Any

from runwatch.events import canaries, times
from runwatch.events.model import Event
from runwatch.store.batch import Batch
from runwatch.store.content import digest_of
from runwatch.store.session import Session
from runwatch.store.tables import DIGEST, NUMBER, TEXTS, table_of

# Sequence numbers covered by one step, during which intake waits.
STEP = 5_000
# Sources take up a new policy at their next batch, or when their decoding process has restarted.
RELOAD_TIME = times.MINUTE

# By event type, the columns that an agent can write to, and the field that each was sent as.
_COLUMNS = {
    "action": {"tool": "tool", "input": "input", "output": "output", "extra": "extra"},
    "message": {"text": "text", "extra": "extra"},
    "network": {
        "reported_host": "host", "method": "method", "path": "path", "answers": "answers",
        "labels": "labels", "extra": "extra",
    },
}  # fmt: skip


class CanarySearch:
    """Its progress is stored, so a restart loses none. Call it within a transaction."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._tokens: Mapping[str, str] | None = None
        self._changed = 0
        self.is_due = False

    def use_tokens(self, tokens: Mapping[str, str], upto: int) -> None:
        planted = table_of([(digest_of(each),) for each in tokens.items()], canary=DIGEST)
        self._session.run("ingest/plant_canaries", planted=planted, upto=upto)
        if self._tokens is not None and not tokens.items() <= self._tokens.items():
            self._changed = times.now()
        self._tokens = tokens
        self.resume()

    def again(self, upto: int) -> None:
        self._session.run("ingest/search_again", upto=upto)
        self.resume()

    def resume(self) -> None:
        self.is_due = bool(self._due())

    def mark(self, batch: Batch) -> None:
        """Search a batch that was in flight when the policy changed. The sweep would miss it."""
        if self._tokens and batch.received <= self._changed + RELOAD_TIME:
            for event in batch.events:
                columns = _COLUMNS.get(event.type, ())
                row = {name: getattr(event, name) for name in (*columns, "canaries")}
                event.canaries = _marks(event.type, row, self._tokens) or event.canaries
        self._keep_seen(event.canaries for event in batch.events)

    def step(self) -> dict[str, list[Event]]:
        """Newest first. By type, returns the time and number of each event that gained a mark."""
        due = self._due()
        last = max(due.values(), default=0)
        first = max(1, last - STEP + 1)
        tokens = {name: token for (name, token), upto in due.items() if upto >= first}
        found = {kind: self._search(kind, first, last, tokens) for kind in _COLUMNS if tokens}
        self._session.run("ingest/searched", upto=first - 1)
        self.is_due = first > 1
        return {kind: events for kind, events in found.items() if events}

    def _keep_seen(self, marked: Iterable[Iterable[str] | None]) -> None:
        if tokens := self._tokens:
            names = {mark.partition(":")[2] for marks in marked if marks for mark in marks}
            for name in names & tokens.keys():
                self._session.run("ingest/seen_canary", token=tokens[name])

    def _due(self) -> dict[tuple[str, str], int]:
        left = dict(self._session.rows("ingest/canary_searches"))
        planted = (self._tokens or {}).items()
        return {each: upto for each in planted if (upto := left.get(digest_of(each)))}

    def _search(self, kind: str, first: int, last: int, tokens: Mapping[str, str]) -> list[Event]:
        seq_range = {"table": f"{kind}_events", "first": first, "last": last}
        stored = self._session.table("ingest/stored_events", **seq_range)
        rows = stored.select(["seq", "micros", "canaries", *_COLUMNS[kind]]).to_pylist()
        marked = [(row, marks) for row in rows if (marks := _marks(kind, row, tokens))]
        self._keep_seen([*(row["canaries"] for row in rows), *(marks for _, marks in marked)])
        if marked:
            fresh = table_of([(r["seq"], marks) for r, marks in marked], seq=NUMBER, canaries=TEXTS)
            self._session.run("ingest/mark_canaries", fresh=fresh, **seq_range)
        return [Event(ts=row["micros"], seq=row["seq"]) for row, _ in marked]


def _marks(kind: str, row: Mapping[str, Any], tokens: Mapping[str, str]) -> list[str] | None:
    """All of an event's marks, if it holds a canary for which it has none."""
    texts = [(field, str(row[name])) for name, field in _COLUMNS.get(kind, {}).items() if row[name]]
    if not canaries.may_hold(" ".join(text for _, text in texts).encode(), tokens):
        return None
    marks = row["canaries"] or []
    had = {mark.partition(":")[2] for mark in marks}
    new = [
        f"{field}:{name}"
        for field, text in texts
        for name in canaries.canaries_in(text, tokens)
        if name not in had
    ]
    return [*marks, *new] if new else None
