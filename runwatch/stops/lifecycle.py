"""Tell from start and end events whether the agent or run that a stop meant has ended.

Names are reused. An agent or run that starts after an end, or under another `harness_id`, is a
successor: the stop is not for it, and its end confirms nothing. Any other new start is the same
agent or run, resumed by a restarted harness.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from runwatch.store.session import Row

_NEVER = datetime.max.replace(tzinfo=UTC)
_ALWAYS = datetime.min.replace(tzinfo=UTC)
# runwatch-client names a sensor for each process.
_ONE_PROCESS = "client-"


@dataclass(frozen=True)
class Transition:
    """A start or an end. With no agent, it is the run's."""

    run: str
    agent: str | None
    seq: int
    ts: datetime
    state: str
    sensor: str
    harness_id: str | None


@dataclass(frozen=True)
class Outcome:
    started_by: datetime
    end: Transition | None
    outlived: bool


def outcome_of(
    stop: Row,
    of_run: Sequence[Transition],
    own: Sequence[Transition],
    live_sensors: Collection[str],
) -> Outcome:
    """The events are in order of time. For the stop of a whole run, `own` is `of_run`."""
    alive = stop["alive"] or _ALWAYS
    known = [event for event in of_run if event.seq <= stop["seq"] or event.ts <= alive]
    harnesses = {event.harness_id for event in known if event.harness_id}
    relaunched = _relaunch(of_run, known, harnesses)
    starts = [event.ts for event in own if event.state == "start"]
    successor = next((ts for ts in starts if ts >= relaunched), _NEVER)

    def ends_among(
        events: Sequence[Transition], since: datetime, before: datetime
    ) -> list[Transition]:
        ends = (event for event in events if event.state == "end" and event.ts >= since)
        return [event for event in ends if event.ts < before or event.harness_id in harnesses]

    run_alive = max([alive, *(event.ts for event in known if event.state == "start")])
    ends = ends_among(own, alive, successor) or ends_among(of_run, run_alive, relaunched)
    limit = min(successor, ends[0].ts) if ends else successor
    started_by = max([stop["started_by"], *(ts for ts in starts if ts < limit)])
    # Processes may share a run, which is not over while one of them is still working.
    latest = {event.sensor: event for event in of_run}
    holders = {
        sensor
        for sensor, event in latest.items()
        if event.state == "start" and event.ts <= started_by and sensor in live_sensors
    }
    if not ends or (holders and ends[0].agent is None):
        return Outcome(started_by, None, successor != _NEVER and not holders)
    again = next((ts for ts in starts if ts > ends[0].ts), _NEVER)
    return Outcome(started_by, [event for event in ends if event.ts < again][-1], outlived=False)


def _relaunch(
    of_run: Sequence[Transition], known: Sequence[Transition], harnesses: set[str]
) -> datetime:
    """When another harness first started the run. A process's next task is no other harness."""
    processes = {event.sensor for event in known if event.sensor.startswith(_ONE_PROCESS)}
    for event in of_run:
        is_foreign = event.harness_id and event.harness_id not in harnesses
        if event.state == "start" and is_foreign and event.sensor not in processes:
            return event.ts
    return _NEVER
