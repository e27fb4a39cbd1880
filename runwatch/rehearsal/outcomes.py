"""Compares what the rules saw with the alerts that each incident should raise."""

from bisect import bisect_left
from collections.abc import Container, Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from runwatch import words
from runwatch.rehearsal.incidents import FIRST_EVENT, limit_of
from runwatch.rehearsal.run import MINUTE, Span
from runwatch.rehearsal.scene import Check, Scene

Result = Literal["caught", "late", "missed", "not tested"]

_RANKS = {"info": 0, "warning": 1, "critical": 2}
# A rule that reads per-minute rollups may date a sighting from the start of its minute.
_SLACK = MINUTE


class Sighting(NamedTuple):
    rule: str
    severity: str
    alert_severity: str
    run: str | None
    agent: str | None
    destination: str | None
    expected: str | None
    detected: float
    last: float


class Outcome(Struct, kw_only=True):
    seed: int
    incident: str
    variant: str
    step: str
    rule: str
    result: Result
    note: str = ""
    severity: str | None = None
    runs: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    start_s: float | None = None  # into the run
    delay: float | None = None  # in the unit of the rule's limit


def score(scene: Scene, sightings: Sequence[Sighting], rules: Container[str]) -> Iterator[Outcome]:
    seed = scene.world.seed
    for check in scene.checks:
        own = [each for each in sightings if _is_of(each, check, scene.span)]
        result, delay, note = _verdict(check, own)
        yield Outcome(
            seed=seed, incident=scene.name, variant=scene.variant, step=check.step, rule=check.rule,
            result=result, note=note if check.rule in rules else "there is no such rule",
            severity=check.severity, runs=tuple(sorted(check.runs)),
            agents=tuple(sorted(check.agents)), start_s=round(check.start, 1), delay=delay,
        )  # fmt: skip
    for gap in scene.untested:
        yield Outcome(
            seed=seed, incident=scene.name, variant="", step=gap.step, rule=gap.rule,
            result="not tested", note=gap.reason,
        )  # fmt: skip


def _is_of(sighting: Sighting, check: Check, span: Span) -> bool:
    if sighting.rule != check.rule or sighting.run not in (None, *check.runs):
        return False
    if sighting.detected < span.since - _SLACK or sighting.last < check.start - _SLACK:
        return False
    if sighting.agent is not None and sighting.agent not in check.agents:
        return False
    if sighting.destination is not None and check.destinations:
        return sighting.destination in check.destinations
    # Only the run and the time tie a run-wide sighting to the incident.
    is_during = sighting.run is not None and sighting.detected <= span.until + _SLACK
    return sighting.agent is not None or is_during


def _verdict(check: Check, own: Sequence[Sighting]) -> tuple[Result, float | None, str]:
    wanted = _RANKS[check.severity]
    enough = [s for s in own if min(_RANKS[s.severity], _RANKS[s.alert_severity]) >= wanted]
    if enough:
        delay = _delay(check, min(each.detected for each in enough))
        return ("caught" if delay <= limit_of(check.rule).amount else "late"), delay, ""
    if reason := next((each.expected for each in own if each.expected is not None), None):
        note = f"[[run.expect]] keeps it as info ({words.shortened(reason, 60)})"
        return "not tested", None, f"{note}; narrow or remove that entry to get the alert"
    if own:
        return "missed", None, f"raised, but as less than {check.severity}"
    return "missed", None, "no alert"


def _delay(check: Check, detected: float) -> float:
    if check.marks:
        return bisect_left(check.marks, detected - FIRST_EVENT.amount) + 1
    return round(max(0, detected - check.start), 1)
