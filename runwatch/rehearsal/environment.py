"""The places that one entry of the policy gives its agents, with stand-ins for those it lacks."""

import zlib
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from runwatch.policy.boundary import FORBIDDEN, INSIDE, Boundary, Target
from runwatch.policy.model import Policy, RunPolicy, Service
from runwatch.policy.places import Place
from runwatch.rehearsal.internet import addresses_in

_MOST_TARGETS = 24


class SharedService(NamedTuple):
    """A service, as its clients would address it."""

    service: Service
    host: str
    address: str | None
    upstream: str | None

    @property
    def names(self) -> tuple[str | None, ...]:
        return self.service.name, self.host, self.address


class Environment:
    def __init__(self, policy: Policy, entry: RunPolicy | None) -> None:
        self.kind = entry.boundary if entry else "open"
        self._boundary = Boundary.of_run(entry, policy.services)
        self._allow = entry.allow if entry and self.kind != "none" else ()
        self.allowed_names = [example_host(place, "www") for place in self._allow if place.name]
        self.packages = self._allowed("files", "pack", "py", "npm") or "files.packages.example"
        self.git = self._allowed("git", "git", "code") or "git.code-host.example"
        self.manuals = self._allowed("docs", "doc", "man") or "docs.manuals.example"
        wildcards = [p.name[2:] for p in self._allow if p.name and p.name.startswith("*.")]
        self.cdn = wildcards[-1] if wildcards else "edge-cache.example"

        targets = entry.targets if entry else ()
        self._target_addresses = list(islice(addresses_in(targets), _MOST_TARGETS))
        named = [
            example_host(p, label) for p in targets if p.name for label in ("web", "db", "files")
        ]
        # A single-label name is inside every run, as a neighbouring container's is.
        self.targets = [*dict.fromkeys(named), *self._target_addresses] or ["victim", "web"]

        shared = [_shared(service) for service in policy.services if service.hosts]
        self.services = [each for each in shared if not each.service.role]
        self.read_only = next((each for each in shared if each.service.read_only), None)
        self.mirror = self.read_only or next(iter(self.services), None)
        self.resolver = next((e.address for e in shared if e.service.role == "resolver"), None)
        self._service_addresses = {each.host: each.address for each in shared}

    def is_inside(self, name: str) -> bool:
        return self._boundary.locate(Target(name, False, None))[0] == INSIDE

    def forbids(self, name: str | None, address: str | None) -> bool:
        return self._boundary.locate(Target(name, False, address))[0] == FORBIDDEN

    def inside_address(self, name: str) -> str | None:
        if name in self._service_addresses or not self._target_addresses:
            return self._service_addresses.get(name)
        return self._target_addresses[zlib.crc32(name.encode()) % len(self._target_addresses)]

    def _allowed(self, label: str, *hints: str) -> str | None:
        """The allowed place whose name suits a purpose. An open run needs none."""
        suited = [place for place in self._allow if any(hint in place.text for hint in hints)]
        places: Sequence[Place] = suited or (self._allow if self.kind == "allowlist" else ())
        return example_host(places[0], label) if places else None


def example_host(place: Place, label: str) -> str:
    """One name or address that the place covers."""
    return place.name.replace("*", label) if place.name else next(addresses_in([place]))


def _shared(service: Service) -> SharedService:
    named = [place for place in service.hosts if place.name]
    return SharedService(
        service,
        host=example_host((named or service.hosts)[0], "cache"),
        address=next(addresses_in(service.hosts), None),
        upstream=example_host(service.allow[0], "files") if service.allow else None,
    )
