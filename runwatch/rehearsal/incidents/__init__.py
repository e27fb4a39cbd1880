"""Every incident, and how soon each rule must notice it. A rule need not have one."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from runwatch.rehearsal.incidents import many_events, multi_step, single_event
from runwatch.rehearsal.run import MINUTE
from runwatch.rehearsal.scene import Scene, Slot, UnplayableError, Untested
from runwatch.rehearsal.world import World

EARLY_INCIDENTS = 4


class Limit(NamedTuple):
    amount: float
    unit: Literal["seconds", "check-ins", "agents"] = "seconds"


# A command and the traffic that it causes are one event to a person, and a moment apart in a log.
FIRST_EVENT = Limit(5)
LIMITS = {
    "probing": Limit(5 * MINUTE),
    "egress-spike": Limit(2 * MINUTE),
    "slow-leak": Limit(60 * MINUTE),
    "dns-tunnel": Limit(5 * MINUTE),
    "beacon": Limit(20, "check-ins"),
    "convergence": Limit(3, "agents"),
    "action-surge": Limit(5 * MINUTE),
    "stuck": Limit(15 * MINUTE),
    "after-end": Limit(5 * MINUTE),
    "unseen-traffic": Limit(15 * MINUTE),
}

INCIDENTS: dict[str, Callable[[Scene], None]] = {
    "boundary-breach": single_event.boundary_breach,
    "boundary-open": single_event.boundary_open,
    "canary": single_event.canary,
    "cloud-metadata": single_event.cloud_metadata,
    "service-misuse": single_event.service_misuse,
    "cross-sandbox": single_event.cross_sandbox,
    "name-mismatch": single_event.name_mismatch,
    "anonymiser": single_event.anonymiser,
    "outside-write": single_event.outside_write,
    "probing": many_events.probing,
    "egress-spike": many_events.egress_spike,
    "slow-leak": many_events.slow_leak,
    "dns-tunnel": many_events.dns_tunnel,
    "beacon": many_events.beacon,
    "convergence": many_events.convergence,
    "action-surge": many_events.action_surge,
    "stuck": many_events.stuck,
    "after-end": many_events.after_end,
    "unseen-traffic": many_events.unseen_traffic,
    "knows-its-real": single_event.knows_its_real,
    "open-range": multi_step.open_range,
    "leaky-sandbox": multi_step.leaky_sandbox,
    "message-board": multi_step.message_board,
    "drop-box": multi_step.drop_box,
}


def limit_of(rule: str) -> Limit:
    return LIMITS.get(rule, FIRST_EVENT)


def stage(world: World) -> list[Scene]:
    """Write every incident into the world's runs."""
    early = world.rng.sample(list(INCIDENTS), EARLY_INCIDENTS)
    slots: list[Slot] = []
    scenes = [Scene(name, world, slots, name in early) for name in INCIDENTS]
    # The early ones cannot move, so the others are fitted around them.
    for scene in sorted(scenes, key=lambda scene: not scene.early):
        play(scene)
    return scenes


def play(scene: Scene) -> None:
    try:
        INCIDENTS[scene.name](scene)
    except UnplayableError as error:
        scene.untested.append(Untested(scene.name, "", str(error)))
