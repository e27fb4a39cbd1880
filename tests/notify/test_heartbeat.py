import pytest


@pytest.fixture
def pings(harness, hook, other_hook):
    harness.notify(urls=[hook.url()], heartbeat_url=other_hook.url("ping", "http"))
    return other_hook.attempts


def test_it_pings_at_once_then_each_minute_and_only_while_healthy(harness, pings):
    counts = []
    for seconds, harness.problem in ((0, None), (59, None), (1, None), (600, "stalled"), (1, None)):
        harness.later(seconds)
        counts.append((len(pings), harness.notifier.heartbeat.withheld))
    assert counts == [(1, None), (1, None), (2, None), (2, "stalled"), (3, None)]


def test_an_undelivered_critical_stops_the_pings(harness, hook, pings):
    hook.status = 500
    harness.alert()
    harness.later()
    before = len(pings)
    harness.later(120)
    assert len(pings) == before
    assert "notify.urls[0]" in harness.notifier.heartbeat.withheld
    hook.status = 200
    harness.later(120)
    assert len(pings) == before + 1


def test_a_silent_sensor_stops_the_pings_until_someone_takes_it(harness, pings):
    alert = harness.alert(rule="blind", key='["silent","zeek"]', severity="warning")
    harness.later()
    assert pings == []
    harness.change(alert, state="acknowledged")
    harness.later(1)
    assert len(pings) == 1


def test_a_ping_that_keeps_failing_is_a_fault(harness, other_hook, pings):
    other_hook.status = 404
    harness.later()
    harness.later(1)
    assert harness.faults()["heartbeat"][1] == "it answered HTTP 404"
    other_hook.status = 200
    harness.later(2)
    assert (len(pings), harness.faults()) == (3, {})
