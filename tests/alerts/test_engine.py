from datetime import UTC, datetime

import pytest

from runwatch.alerts.engine import Engine
from runwatch.alerts.rules import Rule, load_rules
from runwatch.alerts.triage import Triage
from tests.support.events import agent, connection

NOW = datetime(2026, 7, 26, tzinfo=UTC)


def rule(sql):
    return Rule("trial", sql, "", reads=("network",))


@pytest.mark.parametrize(
    "sql",
    ["FROM nowhere", "SELECT 1 AS wrong", "SELECT sum(hash(range)) FROM range(10000000000000)"],
)
def test_a_rule_that_fails_raises_an_alert_and_stops_no_other(timeline, sql):
    broken = rule(sql)
    engine = Engine(timeline.database.session(), [broken, *load_rules()], time_limit_s=2)
    timeline.store.commit([timeline.batch(agent(0), connection(1, "paste.example"))])
    engine.evaluate_events(timeline.store.changed, NOW)
    engine.report_faults(NOW, {})
    assert timeline.alerts("boundary-breach")
    assert timeline.alerts("monitor-fault", "title") == [
        (f"rule {broken.name} is failing, and raises no alerts",)
    ]


def test_a_rule_is_given_the_event_time_that_changed_late_events_included(timeline):
    spans = rule(
        "SELECT $after::TEXT AS key, 'info' AS severity, NULL AS run, NULL AS agent, "
        "NULL AS destination, 't' AS title, NULL AS detail, $since AS first_ts, "
        "$since AS detected_ts, $until AS last_ts, 1 AS count"
    )
    engine = Engine(timeline.database.session(), [spans])
    for moments in ((100, 36_100), (50,)):
        timeline.send(*(connection(at, "a.example") for at in moments))
        engine.evaluate_events(timeline.store.changed, NOW)
    spanned = timeline.alerts(spans.name, "id, last_ts - first_ts")
    assert [seconds for _, seconds in spanned] == [36_000, 0]


def test_events_stored_just_before_a_crash_are_evaluated_after_it_and_only_once(timeline):
    timeline.store.commit([timeline.batch(agent(0), connection(1, "paste.example"))])
    for _ in range(2):
        timeline.close()
        timeline.open()
        timeline.settle()
        assert timeline.alerts("boundary-breach", "count") == [(1,)]
    assert timeline.column("SELECT change FROM alert_log") == ["opened", "opened"]


def test_an_acknowledgement_holds_until_the_alert_gets_worse(timeline):
    timeline.send(agent(0), connection(1, "paste.example", verdict="unknown"))
    [(alert,)] = timeline.alerts("boundary-breach", "id")
    timeline.engine.handle(Triage("ack", alert, "night shift"), NOW)
    timeline.send(connection(2, "paste.example", verdict="unknown"))
    assert timeline.alerts("boundary-breach", "state, owner, count") == [
        ("acknowledged", "night shift", 2)
    ]
    timeline.send(connection(3, "paste.example"))
    assert timeline.alerts("boundary-breach", "state, owner, severity") == [
        ("open", None, "critical")
    ]
