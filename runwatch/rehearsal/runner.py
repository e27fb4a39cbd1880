"""Play one seed: ordinary runs in one scratch database, and runs with incidents in another."""

import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from msgspec import Struct

from runwatch import words
from runwatch.alerts.rules import Rule
from runwatch.monitor.scratch import scratch
from runwatch.policy.loader import parse_policy
from runwatch.policy.model import Policy
from runwatch.rehearsal import incidents
from runwatch.rehearsal.commands import Trajectory
from runwatch.rehearsal.outcomes import Outcome, Sighting, score
from runwatch.rehearsal.run import HOUR, Event, Run
from runwatch.rehearsal.world import World
from runwatch.store.session import Row

HOURS = 34
DAY = 24 * HOUR
BUILT_IN_POLICY = Path(__file__).with_name("policy.toml")

Purpose = Literal["ordinary", "incidents"]


class FalseAlert(Struct):
    rule: str
    severity: str
    title: str


class OrdinaryRun(Struct):
    seed: int
    run: str
    boundary: str
    events: int
    alarms: list[FalseAlert]

    def count(self, severity: str) -> int:
        return Counter(alarm.severity for alarm in self.alarms)[severity]


def built_in_policy() -> Policy:
    return parse_policy(BUILT_IN_POLICY.read_bytes(), BUILT_IN_POLICY)


def origin_of(seed: int, now: float) -> float:
    """Runs end just before today, so that an expectation's `until` means what it does today."""
    return now // DAY * DAY - 2 * DAY + random.Random(seed).randrange(12 * HOUR)


@dataclass
class Rehearsal:
    policy: Policy
    rules: Sequence[Rule]
    trajectories: Sequence[Trajectory] = ()
    hours: float = HOURS
    now: float = field(default_factory=time.time)
    # Shown each set of events before it is evaluated.
    observe: Callable[[int, Purpose, Sequence[Event]], None] = lambda *_: None
    faults: list[str] = field(default_factory=list)

    def ordinary(self, seed: int) -> list[OrdinaryRun]:
        world = World(self.policy, seed, "ordinary", self.hours)
        alarms = self._evaluate(world, "ordinary", "rehearsal/alarms")
        return [
            OrdinaryRun(seed, run.name, run.places.kind, len(run.events), [*self._of(run, alarms)])
            for run in world.runs
        ]

    def incidents(self, seed: int) -> list[Outcome]:
        world = World(self.policy, seed, "incidents", self.hours)
        scenes = incidents.stage(world)
        seen = [
            Sighting(**row) for row in self._evaluate(world, "incidents", "rehearsal/sightings")
        ]
        names = {rule.name for rule in self.rules}
        return [outcome for scene in scenes for outcome in score(scene, seen, names)]

    def _evaluate(self, world: World, purpose: Purpose, query: str) -> list[Row]:
        origin = origin_of(world.seed, self.now)
        events = world.events(origin, self.trajectories)
        self.observe(world.seed, purpose, events)
        with scratch(self.policy, self.rules) as store:
            faults = []
            if rejected := store.store(events).rejected:
                faults.append(f"{words.counted(rejected, 'synthetic event')} could not be stored")
            faults += [
                f"the rule {rule} failed: {error}" for rule, error in store.evaluate().items()
            ]
            self.faults += [self._redacted(fault) for fault in faults]
            with store.database.reading() as session:
                return session.records(query, origin=origin)

    def _of(self, run: Run, alarms: Sequence[Row]) -> Iterator[FalseAlert]:
        # An alert of no one run counts against each of them.
        for alarm in alarms:
            if alarm["run"] in (None, run.name):
                yield FalseAlert(
                    alarm["rule"], alarm["severity"], self._redacted(alarm["title"] or "")
                )

    def _redacted(self, text: str) -> str:
        for name, token in self.policy.canary_tokens().items():
            text = text.replace(token, f"<canary {name}>")
        return text
