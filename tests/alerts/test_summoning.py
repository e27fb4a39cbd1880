"""Which alerts call for a person. What becomes of a call is in tests/paging."""

import time

import pytest

from tests.support.events import RUN, START, action, connection, event

CALLS = (
    "SELECT rule, reason, late FROM summons JOIN alerts ON alert = alerts.id "
    "WHERE summons.severity <> 'info' ORDER BY summons.id"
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


def test_what_an_import_found_calls_when_it_happens_live(timeline):
    timeline.send(breach(9_000), source="import")
    timeline.send(breach(0, "git.example.org"))
    timeline.send(breach(8_000), source="import")
    assert timeline.rows(CALLS) == []
    timeline.send(breach(0))
    assert timeline.rows(CALLS) == [("boundary-breach", "opened", False)]
