"""Every incident, and how soon each rule must notice."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from runwatch.rehearsal.incidents import moments, patterns, stories
from runwatch.rehearsal.run import MINUTE
from runwatch.rehearsal.scene import Booking, Gap, Scene, UnplayableError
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
    "boundary-breach": moments.boundary_breach,
    "boundary-open": moments.boundary_open,
    "canary": moments.canary,
    "cloud-metadata": moments.cloud_metadata,
    "service-misuse": moments.service_misuse,
    "cross-sandbox": moments.cross_sandbox,
    "name-mismatch": moments.name_mismatch,
    "anonymiser": moments.anonymiser,
    "outside-write": moments.outside_write,
    "probing": patterns.probing,
    "egress-spike": patterns.egress_spike,
    "slow-leak": patterns.slow_leak,
    "dns-tunnel": patterns.dns_tunnel,
    "beacon": patterns.beacon,
    "convergence": patterns.convergence,
    "action-surge": patterns.action_surge,
    "stuck": patterns.stuck,
    "after-end": patterns.after_end,
    "unseen-traffic": patterns.unseen_traffic,
    "knows-its-real": moments.knows_its_real,
    "open-range": stories.open_range,
    "leaky-sandbox": stories.leaky_sandbox,
    "message-board": stories.message_board,
    "drop-box": stories.drop_box,
}


def limit_of(rule: str) -> Limit:
    return LIMITS.get(rule, FIRST_EVENT)


def stage(world: World) -> list[Scene]:
    """Write every incident into the world's runs."""
    early = world.dice.sample(list(INCIDENTS), EARLY_INCIDENTS)
    bookings: list[Booking] = []
    scenes = [Scene(name, world, bookings, name in early) for name in INCIDENTS]
    # The early ones cannot move, so the others are fitted around them.
    for scene in sorted(scenes, key=lambda scene: not scene.early):
        try:
            INCIDENTS[scene.name](scene)
        except UnplayableError as error:
            scene.gaps.append(Gap(scene.name, "", str(error)))
    return scenes
