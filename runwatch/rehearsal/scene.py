"""What an incident is written with: a time, a run, agents of its own, and what it should raise."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from runwatch.events import hosts
from runwatch.rehearsal.agent import Agent
from runwatch.rehearsal.run import MINUTE, Run, Span
from runwatch.rehearsal.world import World

# What a rule may still be evaluating after an incident is over.
_MARGIN = 20 * MINUTE
_TRIES = 60


class UnplayableError(Exception):
    """The policy lacks something that the incident needs. The message says what to add."""


class Check(NamedTuple):
    """An alert that the incident should raise."""

    rule: str
    severity: str
    step: str
    start: float
    runs: frozenset[str]
    agents: frozenset[str]
    destinations: frozenset[str]  # empty where it has no one destination
    marks: tuple[float, ...]  # each check-in or arrival, where the limit counts those


class Untested(NamedTuple):
    """An alert that this policy gives no way to test."""

    rule: str
    step: str
    reason: str


class Slot(NamedTuple):
    run: Run
    span: Span
    whole_run: bool


@dataclass
class Scene:
    name: str
    world: World
    slots: list[Slot]
    early: bool  # it happens in the run's first minutes
    starts_at: float | None = None  # fixed by the demo, and otherwise chosen by `reserve`
    variant: str = ""
    span: Span = field(default=Span(0, 0))
    checks: list[Check] = field(default_factory=list)
    untested: list[Untested] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.rng = random.Random(f"{self.world.seed} {self.name}")
        self.internet = self.world.internet

    def one_of(self, *variants: str) -> str:
        """Consecutive seeds go through every variant."""
        self.variant = variants[(self.world.seed - 1) % len(variants)]
        return self.variant

    def runs(self, *boundaries: str) -> list[Run]:
        """Those with one of these boundaries, in the order given."""
        first = {run.places.kind: run for run in reversed(self.world.runs)}
        return [first[kind] for kind in boundaries if kind in first]

    def any_run(self) -> Run:
        return self.rng.choice(self.runs("allowlist", "open", "none"))

    def widest_run(self) -> Run:
        """Where nothing is forbidden, the rule under test is all that there is."""
        return self.runs("open", "allowlist", "none")[0]

    def reserve(
        self, run: Run, length: float, *, earliest: float = 45, whole_run: bool = False
    ) -> float:
        """A start that keeps clear of the run's other incidents, as far as there is room."""

        def clash(start: float) -> float:
            wanted = Span(start - _MARGIN, start + length + _MARGIN)
            return sum(
                wanted.overlap(other.span) * (1_000 if whole_run or other.whole_run else 1)
                for other in self.slots
                if other.run.entry is run.entry
            )

        if self.starts_at is not None:
            start = self.starts_at
        elif self.early and not whole_run:
            start = earliest + self.rng.uniform(0, 5 * MINUTE)
        else:
            earliest = max(earliest, _MARGIN)
            latest = max(earliest, run.length - length - _MARGIN)
            start = min((self.rng.uniform(earliest, latest) for _ in range(_TRIES)), key=clash)
        self.span = Span(start, start + length)
        self.slots.append(Slot(run, self.span, whole_run))
        return start

    def add_agent(
        self, run: Run, *, proxied: bool | None = None, end: float | None = None
    ) -> Agent:
        """An agent that works as any other does, and has no part in another incident."""
        start = max(self.rng.uniform(5, 20), self.span.since - self.rng.uniform(6, 20) * MINUTE)
        end = end or min(self.span.until + self.rng.uniform(2, 10) * MINUTE, run.length - 5)
        agent = Agent(run, next(run.addresses), start, end)
        if proxied is not None:
            agent.proxied = proxied
        self.world.incident_agents.append(agent)
        return agent

    def every(
        self, start: float, length: float, gap: float, jitter: float = 0.6
    ) -> Iterator[float]:
        at = start
        while at < start + length:
            yield at
            at += gap * self.rng.uniform(1 - jitter, 1 + jitter)

    def between(self, low: float, high: float) -> float:
        """Each order of magnitude is as likely as the next."""
        return float(low * (high / low) ** self.rng.random())

    def expect(
        self,
        rule: str,
        severity: str,
        start: float,
        *agents: Agent,
        to: Sequence[str | None] = (),
        marks: Sequence[float] = (),
        step: str = "",
    ) -> None:
        places = [place for place in to if place]
        domains = [hosts.registrable_domain(p) for p in places if not hosts.canonical_address(p)]
        runs, names = frozenset(a.run.name for a in agents), frozenset(a.name for a in agents)
        destinations = frozenset((*places, *domains))
        self.checks.append(
            Check(rule, severity, step, start, runs, names, destinations, tuple(marks))
        )
