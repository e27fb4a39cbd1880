"""Which sensors cover a boundary, and what each can see of it."""

import ipaddress
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from runwatch.policy.model import RunPolicy
from runwatch.policy.places import Place
from runwatch.store.session import Row

# Their logs hold only what went through them, and a breach goes round.
_PROXIES = ("squid", "envoy")


@dataclass(frozen=True)
class Sensor:
    name: str
    # live, silent, signed off, watching elsewhere, or imported: known only from files.
    state: str
    last_heard: datetime | None
    reports: int
    sees_connections: bool  # a resolver's log does not
    sees_direct: bool  # a proxy's log does not
    gives_names: bool
    gives_bytes: bool


def covering(
    entry: RunPolicy, sensors: list[Row], shown: list[Row], probes: list[Row]
) -> Iterator[Sensor]:
    """Those that have shown its traffic or its probe, or say that they watch its networks."""
    by_name = {row["sensor"]: row for row in sensors}
    watching = [row["sensor"] for row in sensors if _overlaps(row["watches"], entry.networks)]
    observers = (name for probe in probes for name in probe["seen_by"])
    for name in dict.fromkeys([*watching, *(row["sensor"] for row in shown), *observers]):
        own = [row for row in shown if row["sensor"] == name]
        formats = {row["format"] for row in own if row["traffic"]}
        yield Sensor(
            name=name,
            state=_state_of(by_name.get(name), entry),
            last_heard=by_name[name]["last_received"] if name in by_name else None,
            reports=sum(row["reports"] for row in own),
            sees_connections=name in watching or bool(formats),
            sees_direct=name in watching or bool(formats.difference(_PROXIES)),
            gives_names=any(row["named"] for row in own),
            gives_bytes=any(row["sized"] for row in own),
        )


def _state_of(sensor: Row | None, entry: RunPolicy) -> str:
    if sensor is None:
        return "imported"
    if sensor["signed_off"]:
        return "signed off"
    if sensor["watches"] and entry.networks and not _overlaps(sensor["watches"], entry.networks):
        return "watching elsewhere"
    return "silent" if sensor["silent"] else "live"


def _overlaps(watched: Iterable[str | None], networks: Iterable[Place]) -> bool:
    for text in watched:
        with suppress(ValueError):
            network = ipaddress.ip_network(text or "", strict=False)
            if any(place.network and place.network.overlaps(network) for place in networks):
                return True
    return False
