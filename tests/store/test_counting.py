import random
import time
from contextlib import closing

import pytest

from tests.support.events import action, agent, connection, lookup, run
from tests.support.monitors import Timeline

TOTALS = "SELECT sum(bytes_out), sum(connections) FROM egress"


def send_each(timeline, events, together):
    for group in [events] if together else [[event] for event in events]:
        timeline.send(*group)


TOGETHER = pytest.mark.parametrize("together", [True, False], ids=["one commit", "many"])


@TOGETHER
@pytest.mark.parametrize("order", [1, -1])
def test_a_start_and_an_end_are_one_action(timeline, order, together):
    halves = [
        action(0, id="c", status="started", input="sleep 90"),
        action(90, id="c", status="error"),
    ]
    send_each(timeline, [*halves[::order], *halves], together)
    calls = timeline.rows("SELECT ts, input, status, duration_s FROM actions")
    assert calls == [("2026-07-25T17:20:00Z", "sleep 90", "error", 90)]
    assert timeline.rows("SELECT calls, errors FROM actions_by_minute ORDER BY minute") == [
        (1, 0),
        (0, 1),
    ]


def test_an_id_has_its_scope(timeline):
    receipt = timeline.send(
        action(id="1"), action(id="1", agent="s-2"), action(id="1", run="other"), agent(id="1"),
        connection(host="a.example", id="1"), connection(host="a.example", id="1", sensor="zeek"),
        connection(5, host="a.example", id="1", sensor="zeek"),
    )  # fmt: skip
    assert (receipt.accepted, receipt.duplicate) == (6, 1)


@TOGETHER
def test_a_flows_bytes_are_running_totals(timeline, together):
    totals = [(0, 100), (120, 900), (60, 400)]
    send_each(
        timeline, [connection(at, "a.example", flow="f", bytes_out=n) for at, n in totals], together
    )
    assert timeline.rows(TOTALS) == [(900, 1)]
    assert timeline.column("SELECT bytes_out FROM network") == [900]


@TOGETHER
def test_a_flow_takes_its_name_from_any_of_its_reports(timeline, together):
    flow = {"flow": "f", "dest_ip": "203.0.113.9"}
    send_each(
        timeline,
        [connection(0, bytes_out=70, **flow), connection(1, "a.example", **flow)],
        together,
    )
    assert timeline.rows("SELECT destination, bytes_out, connections FROM egress") == [
        ("a.example", 70, 1)
    ]


@TOGETHER
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"src_port": 5}, {"src_port": 5, "host": None}, (50_500, 1)),
        ({}, {"dest_ip": None}, (50_500, 1)),
        ({"src_port": 5}, {"src_port": 6}, (100_500, 2)),
        ({}, {"src_ip": "10.20.0.15"}, (100_500, 2)),
        ({}, {"sensor": "proxy"}, (100_500, 2)),
        ({}, {"bytes_out": 9}, (50_009, 2)),
    ],
    ids=["same socket", "same moment", "other port", "other sandbox", "same sensor", "other size"],
)
def test_two_sensors_count_one_connection_once(timeline, first, second, expected, together):
    seen = {"dest_ip": "203.0.113.9", "dest_port": 443}
    events = [
        connection(59.9, "a.example", sensor="proxy", bytes_out=50_000, **seen) | first,
        connection(60.1, "a.example", sensor="firewall", bytes_out=50_500, **seen) | second,
    ]
    send_each(timeline, events, together)
    assert timeline.rows(TOTALS) == [expected]
    assert timeline.rows("SELECT count(*) FROM network") == [(2,)]


def test_egress_is_what_left_and_unknown_is_not_zero(timeline):
    timeline.send(
        agent(),
        connection(1, "unsized.example"),
        connection(1, "denied.example", verdict="denied", bytes_out=300),
        connection(1, "box.range.test", bytes_out=300),
        lookup(1, "asked.example", "203.0.113.1", bytes_out=300),
    )
    assert timeline.rows("SELECT destination, bytes_out FROM egress") == [("unsized.example", None)]
    assert timeline.rows("SELECT destination, attempts FROM destinations ORDER BY 1") == [
        ("denied.example", 1),
        ("unsized.example", 0),
    ]


def test_a_clock_that_runs_ahead_is_charted_at_arrival(timeline):
    timeline.send(connection(host="a.example", ts=time.time() + 7200, bytes_out=1))
    assert timeline.rows("SELECT minute <= now() FROM egress") == [(True,)]


def test_a_new_start_reopens_a_run(timeline):
    timeline.send(run(0, planned_hours=34), run(10, state="end"))
    assert timeline.rows("SELECT state, planned_hours FROM runs") == [("ended", 34)]
    timeline.send(run(20))
    assert timeline.column("SELECT state FROM runs") == ["running"]


def random_run(dice):
    def at():
        return round(dice.uniform(0, 900), 3)

    sandboxes, addresses = ["10.20.0.1", "10.20.0.2", "192.0.2.7"], ["203.0.113.1", "203.0.113.2"]
    names = ["git.example.org", "paste.example", "box.range.test"]
    events = [run(at(), "cyber-08"), run(at(), "cyber-08", "end"), run(at(), "sealed-1")]
    for number in range(6):
        start, fields = at(), {"ips": [dice.choice(sandboxes)], "labels": {"user": str(number)}}
        events += [
            agent(start, f"s{number}", **fields),
            agent(start + 200, f"s{number}", "end", **fields),
        ]
    events += [lookup(at(), dice.choice(names), dice.choice(addresses)) for _ in range(4)]
    for number in range(40):
        start = at()
        fields = {
            "src_ip": dice.choice(sandboxes), "dest_ip": dice.choice(addresses),
            "flow": str(number),
            "verdict": dice.choice(["allowed", "allowed", "denied", "unknown"]),
            "labels": dice.choice([None, None, {"user": str(dice.randrange(6))}]),
            "host_source": dice.choice(["resolved", "claimed"]),
        }  # fmt: skip
        events.append(connection(start, dice.choice([None, *names]), bytes_out=10, **fields))
        events.append(connection(start, None, bytes_out=dice.randint(10, 99), **fields))
    return events


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_any_order_and_batching_settles_on_the_same_views_and_alerts(tmp_path, seed):
    dice = random.Random(seed)
    events = random_run(dice)
    with (
        closing(Timeline(tmp_path / "a")) as replay,
        closing(Timeline(tmp_path / "b", threads=None)) as live,
    ):
        replay.send(*events)
        dice.shuffle(events)
        for start in range(0, len(events), 9):
            live.send(*events[start : start + 9])
        for view in (
            "ts, flow, run, agent, host, zone, bytes_out FROM network",
            "* FROM egress",
            "* FROM destinations",
            "* EXCLUDE (id) FROM alerts WHERE state <> 'resolved'",
        ):
            expected = replay.rows(f"SELECT {view} ORDER BY ALL")
            assert expected
            assert live.rows(f"SELECT {view} ORDER BY ALL") == expected
