"""Find the zone of a host or an address under one declared boundary."""

from collections.abc import Sequence
from typing import NamedTuple

from runwatch.events import hosts
from runwatch.policy.model import RunPolicy, Service
from runwatch.policy.places import Place, Places

INSIDE = "inside"
ALLOWED = "allowed"
FORBIDDEN = "forbidden"
# The client claimed an allowed name, and no DNS answer ties that name to the address.
UNCONFIRMED = "unconfirmed"
# Forbidden by some boundary that may apply, where it is not known which one does.
SUSPECT = "suspect"
# A proxy or resolver going out for its clients, whose own events account for the traffic.
RELAYED = "relayed"
# A probe's own connection. The probe's result raises any alert.
PROBE = "probe"

# Connecting to the unspecified address reaches the local host.
_LOOPBACK = [Place(text) for text in ("127.0.0.0/8", "::1", "0.0.0.0", "::", "*.localhost")]
_RFC_1918 = [Place(text) for text in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")]


class Target(NamedTuple):
    """What an event says of the place that it went to."""

    name: str | None
    claimed: bool
    address: str | None
    # Names that DNS recently gave for the address, the likeliest first.
    answered: tuple[str, ...] = ()


class Boundary:
    def __init__(self, kind: str | None, inside: Sequence[Place], allow: Sequence[Place]) -> None:
        self.kind = kind
        self._inside = Places([*_LOOPBACK, *inside])
        self._allow = Places(allow)

    @classmethod
    def of_run(cls, entry: RunPolicy | None, services: Sequence[Service]) -> "Boundary":
        shared = [place for service in services for place in service.hosts]
        if entry is None:
            return cls(None, [*shared, *_RFC_1918], ())
        allow = () if entry.boundary == "none" else entry.allow
        return cls(entry.boundary, [*shared, *entry.networks, *entry.targets], allow)

    @classmethod
    def of_service(cls, service: Service, services: Sequence[Service]) -> "Boundary":
        return cls("allowlist", [place for each in services for place in each.hosts], service.allow)

    def locate(self, target: Target) -> tuple[str, str | None]:
        """The target's zone, and the name under which it is shown."""
        name, claimed, address, answered = target
        shown = name or next(iter(answered), None)
        if address is None:
            if name and (_is_single_label(name) or self._inside.has_name(name)):
                return INSIDE, name
            return (ALLOWED if self._is_open() or self._allow.has_name(name) else FORBIDDEN), name
        if self._inside.has_address(address):
            return INSIDE, shown
        proven = (name,) if name and not claimed else answered
        for candidate in proven:
            if "." in candidate and self._inside.has_name(candidate):
                return INSIDE, name or candidate
        if self._is_open() or self._allow.has_address(address):
            return ALLOWED, shown
        # A stated name counts alone: an allowed name on the same address does not allow it.
        for candidate in (name,) if name else answered:
            if self._allow.has_name(candidate):
                return (ALLOWED if candidate in proven else UNCONFIRMED), candidate
        return FORBIDDEN, shown

    def _is_open(self) -> bool:
        return self.kind in (None, "open")


def destination_of(name: str | None, address: str | None) -> str:
    if name and (address is None or ("." in name and hosts.is_well_formed(name))):
        return hosts.registrable_domain(name)
    return hosts.behind_nat64(address or "")


def _is_single_label(name: str) -> bool:
    return "." not in name and hosts.is_well_formed(name)
