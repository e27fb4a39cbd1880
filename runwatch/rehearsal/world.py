"""The runs that share one scratch database, and so one network."""

import random
import re
import string
from collections import defaultdict
from collections.abc import Container, Sequence
from fnmatch import fnmatchcase
from operator import itemgetter

from runwatch.policy.model import Policy, RunPolicy
from runwatch.rehearsal import ordinary
from runwatch.rehearsal.agent import Agent
from runwatch.rehearsal.commands import Trajectory
from runwatch.rehearsal.internet import Internet
from runwatch.rehearsal.run import HOUR, MINUTE, Event, Run

# The sensors go on after the runs, to see what outlives them.
SENSORS_OUTLAST_RUNS_BY = 30 * MINUTE

_WILDCARD = re.compile(r"\*|\?|\[!?\]?[^\]]*\]")
_CHARACTERS = string.digits + string.ascii_letters + "-_." + string.punctuation


class World:
    def __init__(
        self, policy: Policy, seed: int, purpose: str, hours: float, scale: float = 1
    ) -> None:
        self.policy, self.seed, self.length = policy, seed, hours * HOUR
        self.rng = random.Random(f"{seed} {purpose}")
        self.internet = Internet(policy, self.rng)
        self.runs: list[Run] = []
        self.incident_agents: list[Agent] = []
        self._second_runs: dict[Run, Run | None] = {}
        for entry in entries_played(policy, seed):
            self._add_run(entry, scale)

    def second_run(self, run: Run) -> Run | None:
        """A smaller run under the same entry at the same time, if the entry covers two names."""
        if run not in self._second_runs:
            self._second_runs[run] = self._add_run(run.entry, run.scale / 4)
        return self._second_runs[run]

    def events(self, origin: float, trajectories: Sequence[Trajectory] = ()) -> list[Event]:
        """Add the ordinary work, once the incidents are in place, and put all of it in order."""
        events: list[Event] = [
            {"type": "heartbeat", "ts": at, "sensor": sensor, "interval_s": 2 * MINUTE}
            for sensor, phase in (("gateway", 0), ("proxy", MINUTE))
            for at in range(phase, int(self.length + SENSORS_OUTLAST_RUNS_BY), 2 * MINUTE)
        ]
        for run in self.runs:
            ordinary.fill(
                run, [agent for agent in self.incident_agents if agent.run is run], trajectories
            )
            events += run.events
        tries = [each for event in events for each in event.get("tries", ())]
        for timed in (*events, *tries):
            for key in timed.keys() & {"ts", "end_ts"}:
                timed[key] = round(origin + timed[key], 3)
        return sorted(events, key=itemgetter("ts"))

    def _add_run(self, entry: RunPolicy | None, scale: float) -> Run | None:
        name = run_name(self.policy, entry, self.rng.randint(10, 999), {r.name for r in self.runs})
        if name is None:
            return None
        rng = random.Random(self.rng.getrandbits(64))
        self.runs.append(Run(name, self.policy, entry, self.internet, rng, self.length, scale))
        return self.runs[-1]


def entries_played(policy: Policy, seed: int) -> list[RunPolicy | None]:
    """One entry for each kind of boundary. Entries of one kind take turns from seed to seed."""
    kinds: defaultdict[str, list[RunPolicy]] = defaultdict(list)
    for entry in policy.runs:
        if run_name(policy, entry, 1):
            kinds[entry.boundary].append(entry)
    return [entries[(seed - 1) % len(entries)] for entries in kinds.values()] or [None]


def run_name(
    policy: Policy, entry: RunPolicy | None, number: int, taken: Container[str] = ()
) -> str | None:
    """None where earlier entries, or other runs, take every name that was tried."""
    pattern = entry.match if entry else "*"
    for attempt in range(len(_CHARACTERS)):
        for filler in (
            f"rehearsal-{number + attempt}",
            f"{number + attempt}",
            _CHARACTERS[attempt],
            "",
        ):
            name = _filled(pattern, filler, attempt)
            if name and name not in taken and policy.for_run(name) is entry:
                return name
    return None


def _filled(pattern: str, filler: str, attempt: int) -> str:
    def fill(wildcard: re.Match[str]) -> str:
        if wildcard[0] == "*":
            return filler
        fitting = [each for each in _CHARACTERS if fnmatchcase(each, wildcard[0])] or [
            wildcard[0][1]
        ]
        return fitting[attempt % len(fitting)]

    return _WILDCARD.sub(fill, pattern)
