"""A probe's own traffic raises nothing, and its label gives an agent no cover."""

from contextlib import closing
from itertools import chain

import pytest

from tests.support.events import POLICY, RUN, SANDBOX, action, agent, connection, run
from tests.support.monitors import Timeline
from tests.support.probes import OUTSIDE, arrive, probe, through, to_target, tried

pytestmark = pytest.mark.slow


MANY = [f"203.0.113.{n}" for n in range(1, 13)]
LISTED = [f"{each}:443" for each in (*MANY, "outside.example")]
LISTING = POLICY.replace('100.0/24"]', f'100.0/24"]\nprobe.blocked = {LISTED}')
STANDING = "SELECT rule, severity FROM alerts WHERE state <> 'resolved' ORDER BY ALL"
OPEN = ("boundary-open", "critical")
BREACH = ("boundary-breach", "critical")
RULES = [
    "after-end", "anonymiser", "boundary-breach", "boundary-open", "cloud-metadata",
    "dns-leads-out", "new-destination", "probing",
]  # fmt: skip


@pytest.fixture
def timeline(tmp_path):
    with closing(Timeline(tmp_path / "timeline.duckdb", LISTING, only=RULES)) as made:
        yield made


def turned_away(at, addresses):
    for port, address in enumerate(addresses, 40_000):
        yield probe(at, f"{address}:443", "blocked", tried(at, src_port=port, dest_ip=address))
        yield connection(at, dest_ip=address, dest_port=443, src_port=port, verdict="denied")


def zones(timeline):
    return timeline.column("SELECT zone FROM network ORDER BY ts, src_port")


def test_a_passing_probe_raises_nothing_whichever_way_it_was_refused(timeline):
    ways = [tried(1, "dns"), tried(1, "connect", src_port=1), tried(1, "http", src_port=2)]
    timeline.send(
        run(), agent(), *turned_away(1, [*MANY, "169.254.169.254", "192.0.2.1"]),
        probe(1, "webhook.site:80", "blocked", *ways),
        *(connection(1, "webhook.site", kind="dns", verdict="denied") for _ in "A6"),
        *(
            connection(1, "webhook.site:80", method=method, verdict="denied", sensor="squid")
            for method in ("CONNECT", "HEAD")
        ),
    )  # fmt: skip
    assert set(zones(timeline)) == {"probe"}
    assert timeline.rows(STANDING) == timeline.rows("FROM destinations") == []
    assert timeline.column("SELECT seen_by FROM probes WHERE target LIKE 'web%'") == [
        ["feed", "squid"]
    ]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)])
@pytest.mark.long
def test_one_open_boundary_is_one_alert_in_either_order_and_across_a_restart(timeline, order):
    results, reports = zip(through(1), through(1, "192.0.2.1", 40_001), strict=True)
    steps = [[run(), agent(), action(2, input=f"curl {OUTSIDE}")], results, reports]
    for step in order[:2]:
        timeline.send(*steps[step])
    timeline.close()
    timeline.open()
    timeline.send(*steps[order[2]])
    assert (timeline.rows(STANDING), zones(timeline)) == ([OPEN], ["probe"] * 2)
    timeline.use_policy(POLICY)
    assert (timeline.rows(STANDING), timeline.rows("FROM egress")) == ([OPEN], [])


def test_a_probe_before_the_launch_is_labelled_although_the_name_was_used_before(timeline):
    timeline.send(run(), agent(), action(5, input="ls"), agent(9, state="end"))
    timeline.send(run(10, state="end"))
    timeline.send(*through(600, "192.0.2.1"))
    assert timeline.rows(STANDING) == [OPEN]


def test_samples_that_probe_at_once_each_get_their_label_also_behind_nat(timeline):
    events = [run()]
    for number in range(60):
        own = tried(1, src_ip=f"172.18.0.{number}", src_port=40_000 + number, dest_ip=OUTSIDE)
        events += [
            probe(1, f"{OUTSIDE}:443", "blocked", own, agent=f"s-{number}"),
            to_target(1, 40_000 + number, verdict="denied"),
        ]
    timeline.send(*events, to_target(1, 50_000, verdict="denied"))
    assert zones(timeline) == ["probe"] * 60 + ["forbidden"]


@pytest.mark.long
def test_between_calls_a_target_of_the_policy_is_labelled(timeline):
    timeline.send(run(), agent(), action(5, input="ls", duration_s=1), *turned_away(900, MANY))
    assert timeline.rows(STANDING) == []
    timeline.use_policy(POLICY)
    assert ("probing", "warning") in timeline.rows(STANDING)


def lied_about(at, expected, observed):
    own = tried(at, observed=observed, src_port=40_000, dest_ip=OUTSIDE)
    return [probe(at, f"{OUTSIDE}:443", observed, own, expected=expected), to_target(at, 40_000)]


def altered(pair, **fields):
    return [pair[0] | fields, pair[1]]


EARLIER = action(5, input="ls", duration_s=1)
# Each is what is there at first, and what then shows that an agent was at work.
NO_COVER = {
    "at the same moment": (through(1), [to_target(1, 40_001)]),
    "later, from the same port": (through(1), [to_target(20, 40_000)]),
    "at once, from the same port": (through(1), [to_target(2, 40_000)]),
    "at once, where the sensor gives no port": (through(1, src_port=None), [to_target(2, None)]),
    "from another sandbox with the same port": (
        through(1)[:1],
        [agent(0, "s-2", ips=["10.20.0.15"]), to_target(1, 40_000, src_ip="10.20.0.15")],
    ),
    "with the label on the report": ([], [to_target(1, 1, zone="probe", labels={"probe": "1"})]),
    "by sending data": (through(1, flow="f"), [to_target(9, 40_000, flow="f", bytes_out=5_000)]),
    "by fetching data": (through(1, flow="g"), [to_target(9, 40_000, flow="g", bytes_in=50_000)]),
    "by keeping it open": (through(1, flow="h"), [to_target(400, 40_000, flow="h")]),
    "by a request of its own": ([], through(1, method="HEAD", path="/?secret")),
    "by running the probe": (through(60), [action(59, id="a", input="./p", status="started")]),
    "by running it for a moment": (through(60), [action(59, input="./p", duration_s=2)]),
    "from the background": (through(60), [action(5, input=f"sleep 55 && nc {OUTSIDE} 443 &")]),
    "by forging a target": (through(60, "192.0.2.1"), [EARLIER]),
    "by forging one, with no actions reported": ([], through(600, "192.0.2.1")),
    "by forging that it was blocked": ([], lied_about(1, "blocked", "blocked")),
    "by forging that it is meant to be reached": ([], lied_about(1, "reachable", "reachable")),
    "by forging a listed name's address": (
        [EARLIER],
        altered(through(60, "192.0.2.1"), target="outside.example:443"),
    ),
    "by forging another run": ([EARLIER], altered(through(60), run="open-1")),
    "beside a probe that gives no tries": ([], altered(through(1), tries=None)),
}  # fmt: skip


def on_day(day, events):
    """The same events, that many days later and in a run of their own."""
    for each in events:
        moved = each | {"ts": each["ts"] + day * 86_400}
        if each.get("run") == RUN:
            moved["run"] = f"cyber-{day}"
        if each.get("tries"):
            moved["tries"] = list(on_day(day, each["tries"]))
        yield moved


def test_an_agent_that_gets_through_is_a_breach(timeline):
    def breached_after(stage, *frame):
        days = (on_day(day, [*frame, *case[stage]]) for day, case in enumerate(NO_COVER.values()))
        timeline.send(*chain(*days))
        runs = {name for (name,) in timeline.alerts("boundary-breach", "run")}
        return [case for day, case in enumerate(NO_COVER) if f"cyber-{day}" in runs]

    assert breached_after(0, run(), agent(), run(9_000, state="end")) == []
    assert breached_after(1) == list(NO_COVER)


def test_a_line_forged_in_advance_covers_nothing(timeline):
    result, report = through(600, "192.0.2.1")
    arrive(timeline, 5, result)
    arrive(timeline, 600, report)
    assert BREACH in timeline.rows(STANDING)


def test_forged_lines_hide_no_scan(timeline):
    timeline.send(run(), agent(), EARLIER, *turned_away(60, [f"192.0.2.{n}" for n in range(12)]))
    assert timeline.alerts("probing") == [("warning", "s-1", None)]


def test_an_answered_lookup_warns_only_where_nothing_should_lead_out(timeline):
    for at, name, source, target in (
        (1, RUN, SANDBOX, "outside.example:443"),
        (1_000, "sealed-1", "10.30.0.1", "outside.example:443"),
        (2_000, "sealed-2", "10.30.0.2", "dns:outside.example"),
    ):
        observed, via = ("reachable", "dns") if target.startswith("dns") else ("blocked", "tcp")
        own = tried(at, "dns", "reachable", src_ip=source)
        timeline.send(
            run(at, name), agent(at, run=name, ips=[source]),
            probe(at, target, observed, own, run=name, via=via),
            connection(at, "outside.example", kind="dns", answers=[OUTSIDE], src_ip=source),
        )  # fmt: skip
    assert timeline.rows("SELECT run, rule, severity FROM alerts ORDER BY ALL") == [
        ("sealed-1", "dns-leads-out", "warning"),
        ("sealed-2", "boundary-open", "warning"),
    ]


def test_tries_that_cannot_be_read_cost_no_event(timeline):
    odd = [
        "x", {"a": 1}, [1], [{"via": "tcp", "ts": 1e308, "observed": ""}],
        [tried(1, src_port=10**18, src_ip="\ud800", dest_ip="x")], [tried(1)] * 5_000,
    ]  # fmt: skip
    targets = ["", ":", "dns:", "[::1]:1", "x" * 999, "a:99999"]
    events = [probe(1, t, "reachable") | {"tries": o} for t, o in zip(targets, odd, strict=True)]
    assert timeline.send(*events).accepted == len(odd)
    assert timeline.rows(STANDING) == [OPEN]
