"""Several harnesses under one run's name."""

import pytest

from tests.support.events import RUN, START, action, agent, connection, event, run

ENDED = f"SELECT epoch(ended) - {START} FROM runs"


def beat(at, sensor, **fields):
    return event("heartbeat", at, sensor=sensor, interval_s=15, **fields)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("one", "two"),
    [
        ({"sensor": "client-1"}, {"sensor": "client-2"}),
        ({"sensor": "client-1", "harness_id": "a"}, {"sensor": "client-1", "harness_id": "b"}),
    ],
    ids=["processes", "tasks"],
)
def test_a_run_ends_with_the_last_of_its_harnesses(timeline, one, two):
    timeline.send(run(0, **one), agent(0), run(10, **two), beat(90, one["sensor"]))
    stray = connection(300, "git.example.org", src_ip="10.20.0.99")
    timeline.send(run(100, state="end", **two), stray, connection(301, "git.example.org"))
    assert timeline.column(ENDED) == [None]
    assert timeline.column("SELECT run FROM network") == [RUN, RUN]
    assert timeline.alerts("after-end") == []

    timeline.send(run(400, state="end", **one), connection(500, "git.example.org"))
    assert timeline.column(ENDED) == [400]
    assert timeline.alerts("after-end", f"epoch(first_ts) - {START}") == [(500,)]


def test_a_harness_that_never_ends_its_run_holds_it_only_while_it_is_there(timeline):
    def shared(name, *others):
        second = {"name": name, "harness_id": "second"}
        first = run(0, name, harness_id="first", sensor=name)
        return first, run(10, **second), run(100, state="end", **second), *others

    timeline.send(
        *shared("killed", beat(5, "killed")),
        *shared("signed off", beat(99, "signed off", last=True)),
        *shared("no heartbeats, idle"),
        *shared("no heartbeats, acting", action(200, run="no heartbeats, acting")),
        *shared("beating", beat(99, "beating")),
        *shared("by hand", beat(99, "by hand"), run(200, "by hand", "end", sensor="curl")),
        *(run(0, "later", harness_id="a"), run(10, "later", harness_id="b")),
        run(100, "later", "end", harness_id="a"),
    )
    running = timeline.column("SELECT run FROM runs WHERE state = 'running' ORDER BY run")
    assert running == ["beating", "later", "no heartbeats, acting"]


@pytest.mark.parametrize("sign", [beat(200, "one"), action(200)], ids=["heartbeat", "action"])
def test_a_harness_that_is_heard_from_again_has_kept_its_run_open(timeline, sign):
    timeline.send(run(0, sensor="one"), run(10, sensor="two"), run(100, state="end", sensor="two"))
    assert timeline.column(ENDED) == [100]
    timeline.send(sign)
    assert timeline.column(ENDED) == [None]
    timeline.send(beat(300, "one", last=True))
    assert timeline.column(ENDED) == [100]
