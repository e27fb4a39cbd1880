import pytest


@pytest.fixture
def pings(desk, hook, other_hook):
    desk.notify(urls=[hook.url()], heartbeat_url=other_hook.url("ping", "http"))
    return other_hook.attempts


def test_it_pings_at_once_then_each_minute_and_only_while_healthy(desk, pings):
    counts = []
    for seconds, desk.trouble in ((0, None), (59, None), (1, None), (600, "stalled"), (1, None)):
        desk.later(seconds)
        counts.append((len(pings), desk.notifier.heartbeat.withheld))
    assert counts == [(1, None), (1, None), (2, None), (2, "stalled"), (3, None)]


def test_an_undelivered_critical_stops_the_pings(desk, hook, pings):
    hook.status = 500
    desk.alert()
    desk.later()
    before = len(pings)
    desk.later(120)
    assert len(pings) == before
    assert "notify.urls[0]" in desk.notifier.heartbeat.withheld
    hook.status = 200
    desk.later(120)
    assert len(pings) == before + 1


def test_a_silent_sensor_stops_the_pings_until_someone_takes_it(desk, pings):
    alert = desk.alert(rule="blind", key='["silent","zeek"]', severity="warning")
    desk.later()
    assert pings == []
    desk.change(alert, state="acknowledged")
    desk.later(1)
    assert len(pings) == 1


def test_a_ping_that_keeps_failing_is_a_fault(desk, other_hook, pings):
    other_hook.status = 404
    desk.later()
    desk.later(1)
    assert desk.faults()["heartbeat"][1] == "it answered HTTP 404"
    other_hook.status = 200
    desk.later(2)
    assert (len(pings), desk.faults()) == (3, {})
