"""runwatch within the test's own process, on a real database file."""

import json
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from unittest import mock

from runwatch.alerts.engine import Engine
from runwatch.alerts.rules import load_rules
from runwatch.consumers.decoder import Decoder
from runwatch.monitor.monitor import Monitor
from runwatch.monitor.scratch import empty_database
from runwatch.monitor.status import status_of
from runwatch.policy.file import PolicyFile
from runwatch.policy.loader import parse_policy
from runwatch.policy.model import SourceSettings
from runwatch.store.commit import EventStore
from runwatch.store.database import Database
from runwatch.store.readonly import ask
from tests.support.events import POLICY
from tests.support.processes import eventually

built_in_rules = cache(load_rules)


def prepared(path):
    """With an empty database there, unless there is one."""
    if not path.exists():
        path.write_bytes(empty_database())
    return path


def encoded(event):
    return event if isinstance(event, bytes) else json.dumps(event).encode()


class Queryable:
    def rows(self, sql):
        return [tuple(row) for row in ask(self.database, sql).rows]

    def column(self, sql):
        return [row[0] for row in self.rows(sql)]

    def alerts(self, rule, columns="severity, agent, destination"):
        return self.rows(
            f"SELECT {columns} FROM alerts "
            f"WHERE rule = '{rule}' AND state <> 'resolved' ORDER BY ALL"
        )


class Timeline(Queryable):
    """The store and the rules with no threads: each `send` is one commit, evaluated at once.

    Unless it is `thorough`, the slower rules wait until their alerts are asked for. With so
    few events, DuckDB's other `threads` only cost time, though they do shuffle the order of rows.
    """

    def __init__(self, path, policy=POLICY, thorough=False, only=None, threads=1):
        self._thorough, self._threads = thorough, threads
        self._rules = [rule for rule in built_in_rules() if only is None or rule.name in only]
        self._path = prepared(path)
        self.open()
        self.use_policy(policy)

    def open(self):
        self.database = Database(self._path, threads=self._threads)
        self.store = EventStore(self.database.session())
        self.engine = Engine(self.database.session(), self._rules)

    def use_policy(self, text):
        self.store.use_policy(parse_policy(text.encode(), Path("runwatch.toml")))
        self.settle()

    def batch(self, *events, source="feed", **settings):
        decoder = Decoder(SourceSettings(name=source, **settings), self.store.policy.canary_tokens)
        batch = decoder.new_batch()
        for event in events:
            decoder.add(batch, encoded(event), None, "")
        return batch

    def send(self, *events, received=None, **settings):
        batch = self.batch(*events, **settings)
        batch.received = received or batch.received
        [receipt] = self.store.commit([batch])
        self.settle()
        return receipt

    def settle(self):
        while self.store.must_reprocess:
            self.store.reprocess()
        self._evaluate(
            self.engine.evaluate_events if self._thorough else self.engine.evaluate_urgent
        )

    def rows(self, sql):
        if "alert" in sql and not self._thorough:
            self._evaluate(self.engine.evaluate_background)
        return super().rows(sql)

    def alerts(self, rule, columns="severity, agent, destination"):
        """Planning the other rules' queries would be most of a test's time."""
        writer = self.engine._writer
        needed = {rule, *(each.follows for each in writer.rules if each.name == rule)}
        with mock.patch.object(writer, "rules", [r for r in writer.rules if r.name in needed]):
            return super().alerts(rule, columns)

    def _evaluate(self, rules):
        rules(self.store.changed, datetime.now(UTC))
        assert not self.engine.failures

    def close(self):
        self.database.close()


class LiveMonitor(Queryable):
    """The whole monitor with its threads, but no web server."""

    def __init__(self, folder):
        self.folder = folder
        self.config = folder / "runwatch.toml"
        self.config.write_text(POLICY)
        self.monitor = None

    def start(self, *sources, **more):
        self.database = Database(prepared(self.folder / "live.duckdb"))
        self.monitor = Monitor(self.database, PolicyFile(self.config), sources, **more)
        self.monitor.start()
        return self

    def send(self, *events):
        """As HTTP does: it returns once they are stored and the urgent rules have seen them."""
        decoder = self.monitor.decoder("http")
        batch = decoder.new_batch(awaited=True)
        for event in events:
            decoder.add(batch, encoded(event), None, "")
        self.monitor.inbox.put(batch)
        return batch.stored.result(90)

    def status(self):
        return status_of(self.database, self.monitor)

    def source(self):
        return self.status()["sources"][0]

    def until_stored(self, count):
        eventually(lambda: self.status()["events"] >= count)
        assert self.rows("SELECT count(*) FROM events") == [(count,)]

    def close(self):
        if self.monitor:
            self.monitor.stop()
            self.database.close()
        self.monitor = None
