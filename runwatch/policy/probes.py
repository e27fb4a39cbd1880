"""What can be wrong with a run's `[run.probe]` table."""

from collections.abc import Iterator

from runwatch.client import probe
from runwatch.policy.boundary import FORBIDDEN, Boundary, Target
from runwatch.policy.model import Policy, RunPolicy


def probe_problems(entry: RunPolicy) -> Iterator[str]:
    blocked = [target.text for target in entry.probe.blocked]
    reachable = [target.text for target in entry.probe.reachable]
    try:
        if blocked or reachable:
            probe.plan_of(blocked, reachable)
    except probe.UsageError as error:
        yield str(error)


def probe_doubts(entry: RunPolicy, policy: Policy) -> Iterator[str]:
    boundary = Boundary.of_run(entry, policy.services)
    for target in entry.probe.reachable:
        name = None if target.address else target.host
        zone, _ = boundary.locate(Target(name, False, target.address))
        if target.port and zone == FORBIDDEN:
            yield f"reachable: the boundary forbids {target.text}, so reaching it is a breach"
