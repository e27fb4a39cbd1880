"""The [fleet] table: the topic on which monitors report their state."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from runwatch.policy.tables import Duration, Table, Text

DEFAULT_TOPIC = "runwatch-fleet"
DEFAULT_HEARTBEAT_S = 5
SHORTEST_HEARTBEAT_S, LONGEST_HEARTBEAT_S = 0.1, 60
DEFAULT_MISSED_HEARTBEATS, FEWEST_MISSED_HEARTBEATS = 6, 4
DEFAULT_RESTART_S = 600

NAME = r"\A[A-Za-z0-9][A-Za-z0-9._-]{0,62}\Z"


class FleetSettings(Table, frozen=True, kw_only=True):
    name: Text | None = None
    kafka: Text | None = None
    topic: Text = DEFAULT_TOPIC
    options: dict[str, Any] = {}
    heartbeat_every: Duration | None = None
    overview: bool = False
    expect: tuple[Text, ...] = ()
    retired: tuple[Text, ...] = ()
    silent_after: Duration | None = None
    restart_within: Duration | None = None

    @property
    def heartbeat_s(self) -> float:
        return self.heartbeat_every.seconds if self.heartbeat_every else DEFAULT_HEARTBEAT_S

    @property
    def silent_after_s(self) -> float:
        usual = DEFAULT_MISSED_HEARTBEATS * self.heartbeat_s
        return self.silent_after.seconds if self.silent_after else usual

    @property
    def restart_within_s(self) -> float:
        return self.restart_within.seconds if self.restart_within else DEFAULT_RESTART_S

    def retires(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.retired)


def fleet_problems(fleet: FleetSettings) -> Iterator[str]:
    """Each problem starts with the key that it is about."""
    if fleet == FleetSettings():
        return
    yield from (f"{k}: this key is required" for k in ("name", "kafka") if not getattr(fleet, k))
    for key, name in (("name", fleet.name), *(("expect", name) for name in fleet.expect)):
        if name and not re.match(NAME, name):
            yield f"{key}: {name!r} is not a name of up to 63 letters, digits, dots and dashes"
    yield from (
        f"retired: {name!r} is also expected" for name in filter(fleet.retires, fleet.expect)
    )
    if not SHORTEST_HEARTBEAT_S <= fleet.heartbeat_s <= LONGEST_HEARTBEAT_S:
        yield f"heartbeat_every: give from {SHORTEST_HEARTBEAT_S} s to {LONGEST_HEARTBEAT_S} s"
    elif fleet.silent_after_s < (least_s := FEWEST_MISSED_HEARTBEATS * fleet.heartbeat_s):
        yield f"silent_after: give at least {FEWEST_MISSED_HEARTBEATS} heartbeats, or {least_s:g} s"
    for key in ("expect", "retired", "restart_within"):
        if getattr(fleet, key) and not fleet.overview:
            yield f"{key}: only a monitor with overview = true watches the others"
