"""The clock is a value, so nothing here waits."""

from unittest import mock

import pytest

from runwatch.consumers.source import Health
from runwatch.events.times import SECOND, to_datetime
from runwatch.monitor.writer import health_table
from tests.support.events import START, action, agent, connection, event, run


@pytest.fixture
def watch(timeline):
    class Watch:
        def hears(self, at, *events, **more):
            with mock.patch("runwatch.events.times.now", return_value=(START + at) * SECOND):
                timeline.send(*events, **more)

        def says(self, at, state="reading", since=0, **health):
            source = Health("feed", "kafka", state, since=(START + since) * SECOND, **health)
            timeline.engine.evaluate_wall_clock(
                to_datetime((START + at) * SECOND), health_table([source])
            )
            assert not timeline.engine.failures
            return [title for (title,) in timeline.alerts("blind", "title")]

    return Watch()


def beat(at, **fields):
    return event("heartbeat", at, sensor="zeek", **fields)


STOPPED = ["sensor zeek is silent: its heartbeats stopped"]


def test_an_idle_source_is_no_alarm_unless_it_has_silent_after(watch):
    assert watch.says(9_000) == []
    assert watch.says(9_000, silent_after_s=300) == ["source feed is silent"]


def test_a_source_that_is_down_or_behind_alerts_until_it_recovers(watch, timeline):
    assert watch.says(1, "unreachable") == ["source feed is unreachable"]
    assert watch.says(2, lag_s=5) == []
    assert watch.says(3, lag_s=40) == ["source feed is lagging: what it shows is late"]
    assert watch.says(4, "unreachable", since=4) == ["source feed is unreachable"]
    assert timeline.rows("SELECT count(*) FROM alerts") == [(2,)]


def test_a_missing_topic_gets_a_minute_to_appear(watch):
    assert watch.says(30, "missing") == []
    assert watch.says(61, "missing") == ["source feed has nothing to read"]
    assert watch.says(61, "partial") == ["source feed is read only in part"]


def test_rejects_alert_for_ten_minutes(watch):
    watch.hears(0, b"oops")
    assert watch.says(599) == ["source feed is yielding rejects"]
    assert watch.says(601) == []


def test_heartbeats_that_stop_are_noticed_on_a_busy_topic(watch):
    for at in (0, 20, 40):
        watch.hears(at, beat(at))
    watch.hears(99, action(99, sensor="harness"))
    assert watch.says(99) == []
    assert watch.says(101) == STOPPED
    watch.hears(3_000, beat(3_000))
    assert watch.says(3_001) == []
    assert watch.says(3_125) == STOPPED  # the outage did not become its interval


def test_silent_after_applies_to_each_sensor_of_a_source(watch):
    watch.hears(0, action(sensor="squid"))
    watch.hears(400, action(sensor="harness"))
    assert watch.says(401, silent_after_s=300) == ["sensor squid is silent"]


def test_a_sources_outage_is_not_blamed_on_its_sensors(watch):
    watch.hears(0, beat(0, interval_s=5))
    assert watch.says(500, "unreachable") == ["source feed is unreachable"]
    assert watch.says(510, since=505) == []
    assert watch.says(521, since=505) == STOPPED


@pytest.mark.parametrize("ending", [beat(1, last=True), run(1, state="end")])
def test_a_sensor_that_has_finished_is_not_missed(watch, ending):
    watch.hears(0, beat(0, run="cyber-07"))
    assert watch.says(500) == STOPPED
    watch.hears(1, ending)
    assert watch.says(9_000) == []


def test_imported_heartbeats_promise_nothing(watch, timeline):
    watch.hears(0, beat(0), source="import")
    assert watch.says(9_000) == []
    assert timeline.rows("FROM sensors") == []


def severities(timeline):
    return [severity for (severity,) in timeline.alerts("blind", "severity")]


def test_lost_sight_is_critical_after_a_grace_and_only_while_a_run_is_running(watch, timeline):
    watch.says(100, "unreachable")
    assert severities(timeline) == ["warning"]
    watch.hears(100, run(100))
    for at, state, detail, severity in [
        (140, "unreachable", "", "warning"),
        (170, "unreachable", "", "critical"),
        (170, "missing", "", "critical"),
        (170, "partial", "no leader: a[0]", "critical"),
        (170, "partial", "no such topic: b", "warning"),
        (200_000, "unreachable", "", "warning"),
    ]:
        watch.says(at, state, since=100, detail=detail)
        assert severities(timeline) == [severity], (at, state)
    watch.hears(180, run(180, state="end"))
    watch.says(190, "unreachable", since=100)
    assert severities(timeline) == ["warning"]


def test_a_stopped_heartbeat_is_critical_unless_it_stopped_before_the_run(watch, timeline):
    watch.hears(0, beat(0, interval_s=5))
    watch.hears(100, run(100))
    assert (watch.says(200), severities(timeline)) == (STOPPED, ["warning"])
    watch.hears(300, beat(300, interval_s=5))
    assert (watch.says(330), severities(timeline)) == (STOPPED, ["warning"])
    assert (watch.says(350), severities(timeline)) == (STOPPED, ["critical"])
    assert timeline.alerts("blind", "detail") == [
        ("it reports through source feed; still running: cyber-07",)
    ]


def logged(*moments, sensor):
    return [connection(at, "git.example.org", sensor=sensor) for at in moments]


def test_a_steady_log_is_missed_only_while_its_agents_go_on_acting(watch, timeline):
    steady = logged(*range(0, 901, 10), sensor="squid")
    burst = logged(*range(800, 901), sensor="installs")
    in_parts = logged(*range(-600, 301, 10), sensor="flows")
    watch.hears(900, agent(-600), *steady, *burst, *in_parts)
    assert watch.says(1_100) == []
    watch.hears(1_100, *(action(at, sensor="harness") for at in (1_000, 1_050, 1_100)))
    assert watch.says(1_101) == ["sensor squid is silent, while its agents go on acting"]
    assert severities(timeline) == ["critical"]
    watch.hears(1_200, *logged(1_200, sensor="squid"))
    assert watch.says(1_201) == []


def test_a_source_whose_records_are_all_skipped_does_not_look_healthy(watch):
    watch.hears(0, *logged(*range(11), sensor="squid"), watch=("192.0.2.0/24",))
    assert watch.says(1) == ["source feed has given no event: all its records were skipped"]
    watch.hears(2, action())
    assert watch.says(3) == []


def test_losing_sight_of_a_shared_run_is_critical_after_another_harness_has_ended(watch, timeline):
    shared = run(0, sensor="zeek"), run(1, sensor="other"), run(9, state="end", sensor="other")
    watch.hears(10, *shared, beat(10, interval_s=5, run="cyber-07"))
    assert (watch.says(100), severities(timeline)) == (STOPPED, ["critical"])
