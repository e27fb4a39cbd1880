"""The runs that share one scratch database, and so one network."""

import random
from collections import defaultdict
from collections.abc import Sequence
from operator import itemgetter

from runwatch.policy.model import Policy, RunPolicy
from runwatch.rehearsal import ordinary
from runwatch.rehearsal.agent import Agent
from runwatch.rehearsal.commands import Trajectory
from runwatch.rehearsal.internet import Internet
from runwatch.rehearsal.run import HOUR, MINUTE, Event, Run
from runwatch.rehearsal.run_names import run_name

# The sensors go on after the runs, to see what outlives them.
AFTERMATH = 30 * MINUTE


class World:
    def __init__(
        self, policy: Policy, seed: int, purpose: str, hours: float, crowd: float = 1
    ) -> None:
        self.policy, self.seed, self.length = policy, seed, hours * HOUR
        self.dice = random.Random(f"{seed} {purpose}")
        self.internet = Internet(policy, self.dice)
        self.runs: list[Run] = []
        self.recruits: list[Agent] = []
        self._companions: dict[Run, Run | None] = {}
        for entry in entries_played(policy, seed):
            self._add_run(entry, crowd)

    def companion(self, run: Run) -> Run | None:
        """A smaller run under the same entry at the same time, if the entry covers two names."""
        if run not in self._companions:
            self._companions[run] = self._add_run(run.entry, run.crowd / 4)
        return self._companions[run]

    def events(self, origin: float, trajectories: Sequence[Trajectory] = ()) -> list[Event]:
        """Add the ordinary work, once the incidents are in place, and put all of it in order."""
        events: list[Event] = [
            {"type": "heartbeat", "ts": at, "sensor": sensor, "interval_s": 2 * MINUTE}
            for sensor, phase in (("gateway", 0), ("proxy", MINUTE))
            for at in range(phase, int(self.length + AFTERMATH), 2 * MINUTE)
        ]
        for run in self.runs:
            ordinary.fill(run, [agent for agent in self.recruits if agent.run is run], trajectories)
            events += run.events
        tries = [each for event in events for each in event.get("tries", ())]
        for timed in (*events, *tries):
            for key in timed.keys() & {"ts", "end_ts"}:
                timed[key] = round(origin + timed[key], 3)
        return sorted(events, key=itemgetter("ts"))

    def _add_run(self, entry: RunPolicy | None, crowd: float) -> Run | None:
        name = run_name(self.policy, entry, self.dice.randint(10, 999), {r.name for r in self.runs})
        if name is None:
            return None
        dice = random.Random(self.dice.getrandbits(64))
        self.runs.append(Run(name, self.policy, entry, self.internet, dice, self.length, crowd))
        return self.runs[-1]


def entries_played(policy: Policy, seed: int) -> list[RunPolicy | None]:
    """One entry for each kind of boundary. Entries of one kind take turns from seed to seed."""
    kinds: defaultdict[str, list[RunPolicy]] = defaultdict(list)
    for entry in policy.runs:
        if run_name(policy, entry, 1):
            kinds[entry.boundary].append(entry)
    return [entries[(seed - 1) % len(entries)] for entries in kinds.values()] or [None]
