"""One synthetic run, and the events that its harness and its sensors write."""

import random
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from runwatch.policy.model import Policy, RunPolicy
from runwatch.rehearsal.environment import Environment
from runwatch.rehearsal.internet import Internet

MINUTE = 60
HOUR = 3600

Event = dict[str, Any]


class Span(NamedTuple):
    """Times are seconds from the start of the run."""

    since: float
    until: float

    def holds(self, at: float) -> bool:
        return self.since < at < self.until

    def overlap(self, other: "Span") -> float:
        return max(0, min(self.until, other.until) - max(self.since, other.since))


@dataclass(eq=False)
class Run:
    name: str
    policy: Policy
    entry: RunPolicy | None
    internet: Internet
    rng: random.Random
    length: float
    scale: float = 1  # scales the number of agents in a wave
    events: list[Event] = field(default_factory=list)
    stalls: list[Span] = field(default_factory=list)  # the harness hangs
    blind: list[Span] = field(default_factory=list)  # its traffic bypasses the sensors

    def __post_init__(self) -> None:
        self.places = Environment(self.policy, self.entry)
        self.addresses = self.internet.sandboxes(self.entry)
        self.serial = count(1)
        self._naming = self.rng.choice(("s-{}", "sample-{:04}", "task{}-epoch1"))
        self._agents = count(self.rng.randint(1, 400))

    def next_agent_name(self) -> str:
        return self._naming.format(next(self._agents))

    def reports(self, at: float, kind: str, **fields: Any) -> None:
        sensor = f"harness-{self.name}"
        self.events.append({"type": kind, "ts": at, "run": self.name, "sensor": sensor, **fields})

    def observes(self, at: float, sensor: str, **fields: Any) -> None:
        """As real sensors do, it names neither the run nor the agent."""
        if not any(span.holds(at) for span in self.blind):
            known = {name: value for name, value in fields.items() if value is not None}
            self.events.append({"type": "network", "ts": at, "sensor": sensor, **known})

    def resumed(self, at: float) -> float:
        """The first moment from then on at which the harness is running."""
        return next((span.until for span in self.stalls if span.holds(at)), at)
