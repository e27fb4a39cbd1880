from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from runwatch.notify.notifier import Notifier, NotifierSettings
from runwatch.policy.model import from_mapping
from runwatch.store.database import Database
from tests.support.events import RUN, START
from tests.support.monitors import Queryable, prepared
from tests.support.receivers import Mailbox, Webhook

RUNBOOKS = {"boundary-breach": "Stop the agent,\nand fix the firewall."}


class Harness(Queryable):
    """A notifier with no thread and no rules. The test writes the alerts, and moves the clock."""

    def __init__(self, path):
        self._path, self._ids, self._queue_ids = prepared(path), count(1), count(1)
        self.now, self.problem = datetime.fromtimestamp(START, UTC), None
        self._open(NotifierSettings())

    def notify(self, secrets=(), **keys):
        notify = from_mapping({"notify": keys}).notify
        self.notifier.settings = NotifierSettings(
            notify, "http://127.0.0.1:8501", RUNBOOKS, secrets
        )

    def alert(self, enqueue="opened", late=False, **fields):
        number = next(self._ids)
        row = {
            "id": number, "rule": "boundary-breach", "key": str(number), "severity": "critical",
            "run": RUN, "agent": "s-1", "title": f"trouble number {number}", "state": "open",
            "first_ts": self.now, "detected_ts": self.now, "last_ts": self.now, "count": 1,
            **fields,
        }  # fmt: skip
        marks = ", ".join("?" * len(row))
        self.execute(f"INSERT INTO alert_states ({', '.join(row)}) VALUES ({marks})", *row.values())
        if enqueue:
            self.enqueue(number, enqueue, late)
        return number

    def change(self, alert, **fields):
        settings = ", ".join(f"{name} = ?" for name in fields)
        self.execute(f"UPDATE alert_states SET {settings} WHERE id = ?", *fields.values(), alert)

    def enqueue(self, alert, reason, late=False):
        self.execute(
            "INSERT INTO notification_queue (id, logged, alert, reason, severity, late) "
            "SELECT ?, ?, id, ?, severity, ? FROM alert_states WHERE id = ?",
            next(self._queue_ids), self.now, reason, late, alert,
        )  # fmt: skip

    def execute(self, sql, *values):
        self._session.connection.execute(sql, values)

    def later(self, seconds=0):
        """Move the clock, and send all that is then due."""
        self.now += timedelta(seconds=seconds)
        while self.notifier.step(self.now):
            self.notifier.wait_for_calls(30)
        if self.notifier.heartbeat.call:
            self.notifier.wait_for_calls(30)
            self.notifier.step(self.now)

    def faults(self):
        return self.notifier.faults(self.now)

    def restart(self):
        self.close()
        self._open(self.notifier.settings)

    def close(self):
        self.notifier.stop()
        self.database.close()

    def _open(self, settings):
        self.database = Database(self._path, threads=1)
        self._session = self.database.session()
        self.notifier = Notifier(self.database, settings, lambda: self.problem)


@pytest.fixture
def harness(tmp_path, hook):
    with closing(Harness(tmp_path / "harness.duckdb")) as made:
        made.notify(urls=[hook.url()])
        yield made


@pytest.fixture
def other_hook():
    with closing(Webhook()) as made:
        yield made


@pytest.fixture
def mailbox():
    with closing(Mailbox()) as made:
        yield made
