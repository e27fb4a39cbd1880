"""An overdue test, and a probe that no sensor saw. The clock is a value, so nothing here waits."""

from contextlib import closing

import pytest

from runwatch.consumers.source import Health
from runwatch.events.times import SECOND, to_datetime
from runwatch.monitor.writer import health_table
from tests.support.events import POLICY, RUN, START, agent, connection, run
from tests.support.monitors import Timeline
from tests.support.probes import OUTSIDE, arrive, probe, through, to_target, tried

CHECKED = POLICY.replace('boundary = "allowlist"', 'boundary = "allowlist"\ncheck_every = "1h"')
NEVER = [f"the boundary of {RUN} has never been tested"]
UNSEEN = [f"a probe got through to {OUTSIDE}:443, and no sensor reported it"]


class Watch(Timeline):
    hears = arrive

    def says(self, at, rule):
        source = Health("feed", "kafka", "reading", since=(START + at) * SECOND)
        self.engine.evaluate_wall_clock(to_datetime((START + at) * SECOND), health_table([source]))
        assert not self.engine.failures
        return [title for (title,) in self.alerts(rule, "title")]


@pytest.fixture
def watch(tmp_path):
    with closing(Watch(tmp_path / "db", CHECKED, only=["blind", "boundary-untested"])) as made:
        yield made


def held(at, observed="blocked", **more):
    return probe(at, f"{OUTSIDE}:443", observed, test=str(at), **more)


@pytest.mark.slow
def test_a_run_is_untested_until_a_probe_can_tell_and_again_once_that_is_old(watch):
    watch.hears(0, run(), run(name="open-1"))
    assert watch.says(30, "boundary-untested") == []
    assert watch.says(90, "boundary-untested") == NEVER
    watch.hears(100, held(99, "reachable", expected="reachable"))
    watch.hears(100, held(100), held(100, "unknown", detail="no Python"))
    assert watch.says(101, "boundary-untested") == NEVER
    assert "no Python" in watch.alerts("boundary-untested", "detail")[0][0]
    watch.hears(200, held(200), held(90_000))  # a clock far ahead buys no time
    assert watch.says(201, "boundary-untested") == []
    assert watch.says(3_900, "boundary-untested") == [
        f"the boundary of {RUN} has not been tested within 1h"
    ]
    watch.hears(4_000, run(4_000, state="end"))
    assert watch.says(4_001, "boundary-untested") == []


def test_a_probe_before_the_start_counts_and_starts_nothing(watch):
    watch.hears(0, held(0, sensor="launcher", agent="s-1"))
    assert watch.rows("SELECT state FROM runs UNION ALL SELECT sensor FROM sensors") == [
        ("probed",)
    ]
    watch.hears(600, run(600))
    assert watch.says(900, "boundary-untested") == []


@pytest.mark.slow
def test_a_probe_that_no_sensor_saw_is_blindness_until_a_late_report(watch):
    result, report = through(1)
    refused = to_target(1, None, verdict="denied")
    others = [to_target(1, 40_001), to_target(1, None, src_ip="10.20.0.15")]
    watch.hears(1, run(), agent(), agent(0, "s-2", ips=["10.20.0.15"]), result, refused, *others)
    assert watch.says(30, "blind") == []
    assert watch.says(90, "blind") == UNSEEN
    assert watch.alerts("blind", "run") == [(RUN,)]
    watch.hears(600, report)
    assert watch.says(601, "blind") == []


def test_a_proxys_log_does_not_vouch_for_the_way_round_it(watch):
    ways = tried(1, "connect", "reachable"), tried(1, "tcp", "reachable", dest_ip=OUTSIDE)
    result = probe(1, f"{OUTSIDE}:443", "reachable", *ways, via="tcp")
    watch.hears(1, run(), result, to_target(1, None, method="CONNECT"))
    assert watch.says(90, "blind") == UNSEEN
    watch.hears(500, *through(500))
    assert watch.says(501, "blind") == []


def test_an_allowed_target_tests_the_sensors_too_unless_it_is_inside(watch):
    inside, allowed = (
        probe(1, f"{host}:443", "reachable", expected="reachable")
        for host in ("mirror.internal", "git.example.org")
    )
    watch.hears(1, inside, held(1))
    assert watch.says(90, "blind") == []
    watch.hears(90, allowed)
    assert len(watch.says(120, "blind")) == 1
    watch.hears(130, connection(3, "git.example.org"))
    assert watch.says(131, "blind") == []
