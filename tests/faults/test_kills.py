"""kill -9 at seeded moments. RUNWATCH_KILLS says how many, and RUNWATCH_SEED which."""

import itertools
import os
import random
import time
from contextlib import suppress

import pytest

from tests.support.processes import children_of, eventually, is_running
from tests.support.streams import WAYS

KILLS = int(os.environ.get("RUNWATCH_KILLS", "4"))
SEED = int(os.environ.get("RUNWATCH_SEED", "9"))


def while_starting(streams, dice, start_s):
    streams.launch()
    time.sleep(dice.uniform(0.3, 1.1) * start_s)


def soon_after_a_breach(streams, dice, _):
    start_and_breach(streams, dice)
    time.sleep(dice.uniform(0, 0.6))


def as_it_writes(streams, dice, _):
    """The events, the alert, the outbox and the delivery each make the database's log grow."""
    start_and_breach(streams, dice)
    for _ in range(dice.randint(1, 5)):
        size, deadline = log_size(streams), time.monotonic() + 5
        while log_size(streams) == size and time.monotonic() < deadline:
            time.sleep(0.0005)


def as_it_pages(streams, dice, _):
    streams.hook.status = 503
    start_and_breach(streams, dice)
    before = len(streams.hook.attempts)
    eventually(lambda: any(tried.path == "/page" for tried in streams.hook.attempts[before:]))


def start_and_breach(streams, dice):
    server = streams.start()
    before = server.status()["sources"][0]["stored"]
    eventually(lambda: server.status()["sources"][0]["stored"] > before)
    # Or the notifier would take a hundred unanswered criticals for a storm, and pause.
    for alert, agent in server.rows("SELECT id, agent FROM alerts WHERE state = 'open'"):
        if streams.notifications(f"agent {agent} reached"):
            assert server.request("POST", f"/api/v1/alerts/{alert}/ack", json={}).ok
    streams.send_breach(dice.choice(WAYS))


def log_size(streams):
    with suppress(FileNotFoundError):
        return (streams.folder / "runwatch.duckdb.wal").stat().st_size


@pytest.mark.slow
def test_kill_9_loses_no_event_and_no_critical_and_doubles_nothing(streams):
    dice, readers, start_s = random.Random(SEED), [], 0
    moments = (as_it_writes, while_starting, soon_after_a_breach, as_it_pages, as_it_writes)
    streams.flow()
    for moment in itertools.islice(itertools.cycle(moments), KILLS):
        moment(streams, dice, start_s)
        start_s = start_s or streams.server.start_s
        readers += children_of(streams.server.process.pid)
        streams.kill()
        streams.hook.status = 200
    streams.start()
    total = streams.account()
    assert readers
    eventually(lambda: not any(map(is_running, readers)))
    print(f"{KILLS} kills: {total:,} events stored once, {len(streams.breaches)} criticals paged")
