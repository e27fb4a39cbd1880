"""A rule that is costly waits its turn, and loses nothing by it."""

from datetime import UTC, datetime

import pytest

from runwatch.alerts import engine
from tests.support.events import agent, connection

NOW = datetime(2026, 7, 26, tzinfo=UTC)


def raised(timeline, rule):
    """Without `Timeline.rows`, which would first run every rule."""
    with timeline.database.reading() as session:
        return session.ask("FROM alerts WHERE rule = $rule", rule=rule).num_rows


def test_a_costly_rule_rests_between_rounds_unless_it_is_asked_outright(timeline, monkeypatch):
    monkeypatch.setattr(engine, "COSTLY_S", 0)
    monkeypatch.setattr(engine, "REST_OVER_COST", 10**9)
    for at, host in enumerate(("git.example.org", "paste.example")):
        timeline.send(connection(at, host, run="open-1"))
        timeline.engine.judge_patterns(timeline.store.changed, NOW, paced=True)
        assert raised(timeline, "new-destination") == 1
    timeline.engine.judge_patterns(timeline.store.changed, NOW)
    assert raised(timeline, "new-destination") == 2


@pytest.mark.parametrize(("limit", "at_once"), [("HURRIED_S", 1), ("MOST_HURRIED_EVENTS", 0)])
def test_what_would_hold_up_the_writer_is_left_to_the_patrol(timeline, monkeypatch, limit, at_once):
    monkeypatch.setattr(engine, limit, 0)
    monkeypatch.setattr(engine, "UNHURRIED_OVER_COST", 10**9)
    timeline.send(agent(0), connection(1, dest_ip="169.254.169.254"))
    timeline.send(connection(2, dest_ip="169.254.170.2"))
    assert (raised(timeline, "cloud-metadata"), raised(timeline, "boundary-breach")) == (at_once, 2)
    assert len(timeline.alerts("cloud-metadata")) == 2
