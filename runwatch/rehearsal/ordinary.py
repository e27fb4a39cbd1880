"""Fill a run with agents that come in waves and do nothing wrong."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, cycle

from runwatch.rehearsal import work
from runwatch.rehearsal.agent import Agent
from runwatch.rehearsal.commands import Command, Trajectory
from runwatch.rehearsal.run import HOUR, MINUTE, Run, Span

_STEPS = list(work.STEPS)
_ODDS = list(accumulate(work.STEPS.values()))


def fill(run: Run, incident_agents: Sequence[Agent], trajectories: Sequence[Trajectory]) -> None:
    """The agents of the run's incidents also do ordinary work."""
    hours = round(run.length / HOUR, 2)
    run.reports(0, "run", state="start", task="rehearsal", model="synthetic", planned_hours=hours)
    shuffled = cycle(run.rng.sample(trajectories, len(trajectories)))
    for agent in (*_long_lived(run), *_waves(run), *incident_agents):
        _live(agent, (command for trajectory in shuffled for command in trajectory))
    for at in range(1, int(run.length), MINUTE):
        run.reports(at, "heartbeat", interval_s=MINUTE)
    run.reports(run.length, "heartbeat", last=True)
    run.reports(run.length, "run", state="end")


def _long_lived(run: Run) -> Iterator[Agent]:
    address, at = next(run.addresses), 3.0
    while at < run.length - 5 * MINUTE:
        end = min(run.resumed(at + run.rng.uniform(2, 9) * HOUR), run.length - 5)
        yield Agent(run, address, at, end)
        at = end + run.rng.uniform(8, 40)


def _waves(run: Run) -> Iterator[Agent]:
    """A batch of samples starts together, in the sandboxes that earlier ones have left."""
    rng, at = run.rng, 5.0
    free_from: dict[str, float] = {}
    while at < run.length - 10 * MINUTE:
        size = rng.randint(15, 30) if rng.random() < 0.05 else rng.randint(2, 7)
        start, stagger, ends = at, rng.choice((0.5, 2, 8)), []
        for _ in range(max(1, round(size * run.scale))):
            start = run.resumed(start + rng.uniform(0, stagger))
            life = min(2 * HOUR, 2 * MINUTE + 15 * MINUTE * rng.lognormvariate(0, 0.7))
            end = min(run.resumed(start + life), run.length - 5)
            if start < end:
                left = (address for address, since in free_from.items() if since < start)
                address = next(left, None) or next(run.addresses)
                free_from[address] = end + 2
                ends.append(end)
                yield Agent(run, address, start, end)
        at = sorted(ends or [run.length])[len(ends) * 4 // 5] + rng.uniform(5, 4 * MINUTE)


def _live(agent: Agent, commands: Iterator[Command]) -> None:
    run, rng = agent.run, agent.rng
    run.reports(agent.start, "agent", agent=agent.name, state="start", ips=[agent.address])
    # An agent starts with a quick burst of commands, as it explores its sandbox.
    opening: list[work.Step] = [work.works_locally] * rng.randint(2, 12)
    if rng.random() < 0.5:
        opening.insert(1, work.installs)
    at = agent.start + rng.uniform(1, 4)
    while at < agent.end:
        step = opening.pop(0) if opening else rng.choices(_STEPS, cum_weights=_ODDS)[0]
        written = len(run.events)
        if step is work.works_locally and (command := next(commands, None)):
            done = work.replays(agent, at, command)
        else:
            done = step(agent, at)
        taken = Span(at - 1, done + 1)
        if done > agent.end or any(taken.overlap(span) for span in (*agent.busy, *run.stalls)):
            del run.events[written:]
            agent.forget_answers()
            done = at
        at = done + (rng.uniform(0.5, 3) if opening else 1 + rng.expovariate(1 / agent.pace))
    run.reports(agent.end, "agent", agent=agent.name, state="end")
    if rng.random() < 0.05:
        # The harness reports the end a moment before the sandbox is really gone.
        agent.requests(agent.end + rng.uniform(0.1, 1.5), run.places.manuals)
