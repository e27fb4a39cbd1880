"""Store the members in the database, since the topic's retention would forget a dead monitor."""

import math
from contextlib import closing, suppress

import duckdb
import msgspec

from runwatch import words
from runwatch.events.times import to_micros
from runwatch.fleet.membership import Entry
from runwatch.fleet.messages import Heartbeat
from runwatch.policy.fleet import FleetSettings
from runwatch.store.database import Database
from runwatch.store.tables import REAL, TEXT, TIME, table_of

SAVE_EVERY_S = 60


class MemberStore:
    def __init__(self, database: Database) -> None:
        self.error: str | None = None
        self._database = database
        self._saved: dict[str, str] = {}
        self._saved_at = -math.inf

    def load(self) -> list[Entry]:
        with self._database.reading() as session:
            rows = session.records("fleet/members")
        for row in rows:
            text, row["heartbeat"] = row["heartbeat"], None
            with suppress(msgspec.DecodeError):
                row["heartbeat"] = text and msgspec.json.decode(text, type=Heartbeat)
        return [Entry(**row) for row in rows]

    def save(self, entries: list[Entry], fleet: FleetSettings, clock: float) -> None:
        """At once if any state has changed, and otherwise now and then."""
        states: dict[str, str] = {entry.name: entry.state(fleet) for entry in entries}
        if states == self._saved and clock - self._saved_at < SAVE_EVERY_S:
            return
        self._saved, self._saved_at = states, clock
        rows = list(map(_row, entries))
        table = table_of(rows, name=TEXT, heartbeat=TEXT, heard=TIME, silent_s=REAL, stopped_s=REAL)
        try:
            with closing(self._database.session()) as session, session.transaction():
                session.run("fleet/forget")
                session.run("fleet/remember", members=table)
        except duckdb.Error as error:  # a full disk must not stop the listening
            self.error = words.first_line(error)
        else:
            self.error = None


def _row(entry: Entry) -> tuple[object, ...]:
    heartbeat = entry.heartbeat and msgspec.json.encode(entry.heartbeat).decode()
    heard = entry.heard and to_micros(entry.heard)
    return entry.name, heartbeat, heard, entry.silent_s, entry.stopped_s
