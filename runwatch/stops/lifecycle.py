"""Tell from start and end events whether the agent or run that a stop meant has ended.

Names are used again. One that starts after an end, or under another `harness_id`, is a namesake:
the stop is not for it, and its end confirms nothing. One that starts again with neither is the
same, resumed by a restarted harness.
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
class Mark:
    """A start or an end. With no agent, it is the run's."""

    run: str
    agent: str | None
    seq: int
    ts: datetime
    state: str
    sensor: str
    harness_id: str | None


@dataclass(frozen=True)
class Fate:
    started_by: datetime
    end: Mark | None
    outlived: bool


def fate_of(
    stop: Row, of_run: Sequence[Mark], own: Sequence[Mark], live_sensors: Collection[str]
) -> Fate:
    """The marks are in order of time. For the stop of a whole run, `own` is `of_run`."""
    alive = stop["alive"] or _ALWAYS
    known = [mark for mark in of_run if mark.seq <= stop["seq"] or mark.ts <= alive]
    harnesses = {mark.harness_id for mark in known if mark.harness_id}
    relaunched = _relaunch(of_run, known, harnesses)
    starts = [mark.ts for mark in own if mark.state == "start"]
    namesake = next((ts for ts in starts if ts >= relaunched), _NEVER)

    def ends_among(marks: Sequence[Mark], since: datetime, before: datetime) -> list[Mark]:
        ends = (mark for mark in marks if mark.state == "end" and mark.ts >= since)
        return [mark for mark in ends if mark.ts < before or mark.harness_id in harnesses]

    run_alive = max([alive, *(mark.ts for mark in known if mark.state == "start")])
    ends = ends_among(own, alive, namesake) or ends_among(of_run, run_alive, relaunched)
    limit = min(namesake, ends[0].ts) if ends else namesake
    started_by = max([stop["started_by"], *(ts for ts in starts if ts < limit)])
    # Processes may share a run, which is not over while one of them is still at it.
    latest = {mark.sensor: mark for mark in of_run}
    holders = {
        sensor
        for sensor, mark in latest.items()
        if mark.state == "start" and mark.ts <= started_by and sensor in live_sensors
    }
    if not ends or (holders and ends[0].agent is None):
        return Fate(started_by, None, namesake != _NEVER and not holders)
    again = next((ts for ts in starts if ts > ends[0].ts), _NEVER)
    return Fate(started_by, [mark for mark in ends if mark.ts < again][-1], outlived=False)


def _relaunch(of_run: Sequence[Mark], known: Sequence[Mark], harnesses: set[str]) -> datetime:
    """When another harness first started the run. A process's next task is no other harness."""
    processes = {mark.sensor for mark in known if mark.sensor.startswith(_ONE_PROCESS)}
    for mark in of_run:
        is_foreign = mark.harness_id and mark.harness_id not in harnesses
        if mark.state == "start" and is_foreign and mark.sensor not in processes:
            return mark.ts
    return _NEVER
