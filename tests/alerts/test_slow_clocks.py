"""The clocks are values, so nothing here waits."""

import time
from datetime import UTC, datetime

import pytest

from runwatch.events.times import SECOND
from runwatch.monitor.clocks import Clocks
from runwatch.policy.stops import AutomaticStop, StopSettings
from runwatch.stops.automatic import stops_due
from tests.support.events import START, action, agent, connection


@pytest.mark.parametrize(
    ("pace", "lagging", "slow"),
    [(1, (), {"harness": 1_200}), (1, ("feed",), {}), (30, (), {}), (0, (), {})],
    ids=["a slow clock", "a source that lags steadily", "a backlog", "one old moment"],
)
def test_a_slow_clock_keeps_pace_and_a_backlog_does_not(timeline, pace, lagging, slow):
    clocks = Clocks()
    for second in range(6):
        batch = timeline.batch(action(pace * second, sensor="harness"), action(1_200 + second))
        batch.received = (START + 1_200 + second) * SECOND
        clocks.sample([batch], second, lagging)
    assert clocks.slow_clocks(6) == slow
    titles = [title for title, _ in clocks.faults(6).values()]
    assert titles == ["the clock of sensor harness is about 20 min behind"] * len(slow)


@pytest.mark.parametrize("known_first", [True, False])
def test_its_critical_escalates_and_stops_as_any_other(timeline, known_first):
    def stopped():
        settings = StopSettings(when=(AutomaticStop(rule="boundary-breach"),))
        with timeline.database.reading() as session:
            made = stops_due(session, settings, datetime.now(UTC), timeline.engine.skews)
            return [decision.agent for decision in made]

    if known_first:
        timeline.engine.allow_for_clocks([7_200], datetime.now(UTC))
    then = time.time() - START - 7_200
    timeline.send(agent(then), connection(then + 1, "paste.example"))
    if not known_first:
        assert (timeline.alerts("boundary-breach", "arrival"), stopped()) == ([("late",)], [])
        timeline.engine.allow_for_clocks([7_200], datetime.now(UTC))
    assert (timeline.alerts("boundary-breach", "arrival"), stopped()) == ([("live",)], ["s-1"])
    assert timeline.column("SELECT late FROM notification_queue")[-1] is False
