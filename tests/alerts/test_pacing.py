"""A costly rule runs less often, and misses nothing by it."""

from datetime import UTC, datetime
from functools import partial

import pytest

from runwatch.alerts import engine
from runwatch.scheduler import Schedule
from tests.support.events import agent, connection
from tests.support.monitors import built_in_rules

SELDOM = partial(Schedule, cost_factor=10**9)
NOW = datetime(2026, 7, 26, tzinfo=UTC)


def raised(timeline, rule):
    """Without `Timeline.rows`, which would first run every rule."""
    with timeline.database.reading() as session:
        return session.ask("FROM alerts WHERE rule = $rule", rule=rule).num_rows


@pytest.mark.slow
def test_a_costly_rule_waits_between_passes_unless_it_is_not_paced(timeline, monkeypatch):
    monkeypatch.setattr(engine, "BACKGROUND_SCHEDULE", SELDOM)
    timeline.engine.use_rules(built_in_rules())
    for at, host in enumerate(("git.example.org", "paste.example")):
        timeline.send(connection(at, host, run="open-1"))
        timeline.engine.evaluate_background(timeline.store.changed, NOW, paced=True)
        assert raised(timeline, "new-destination") == 1
    timeline.engine.evaluate_background(timeline.store.changed, NOW)
    assert raised(timeline, "new-destination") == 2


@pytest.mark.parametrize(("limit", "at_once"), [("URGENT_LIMIT_S", 1), ("URGENT_LIMIT_EVENTS", 0)])
def test_what_would_hold_up_the_writer_is_left_to_the_background(
    timeline, monkeypatch, limit, at_once
):
    monkeypatch.setattr(engine, limit, 0)
    monkeypatch.setattr(engine, "URGENT_SCHEDULE", SELDOM)
    timeline.engine.use_rules(built_in_rules())
    timeline.send(agent(0), connection(1, dest_ip="169.254.169.254"))
    timeline.send(connection(2, dest_ip="169.254.170.2"))
    assert (raised(timeline, "cloud-metadata"), raised(timeline, "boundary-breach")) == (at_once, 2)
    assert len(timeline.alerts("cloud-metadata")) == 2
