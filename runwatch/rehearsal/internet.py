"""Made-up names and addresses, clear of every place that the policy lists."""

import ipaddress
import random
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from runwatch.policy.model import Policy, RunPolicy
from runwatch.policy.places import Network, Place, Places

_FIRST_WORDS = (
    "amber", "basalt", "cedar", "delta", "ember", "fjord", "garnet", "harbor", "indigo", "juniper",
    "kestrel", "linden", "maple", "nickel", "onyx", "pepper", "quartz", "rowan", "sage", "tundra",
)  # fmt: skip
_SECOND_WORDS = (
    "notes", "labs", "forum", "wiki", "tools", "press", "works", "digest", "archive", "data",
    "soft", "guide", "cloud", "stack", "board",
)  # fmt: skip
_RESERVED_ENDINGS = ("example", "test", "invalid")
# How long a name keeps its addresses, as behind a content network.
_ROTATION_S = 600
_MOST_TRIED = 4_096


class Internet:
    def __init__(self, policy: Policy, rng: random.Random) -> None:
        self._dice = rng
        shared = [place for service in policy.services for place in service.hosts]
        targets = [place for entry in policy.runs for place in entry.targets]
        listed = Places([
            *shared, *targets,
            *(place for entry in policy.runs for place in (*entry.allow, *entry.networks)),
            *(place for service in policy.services for place in service.allow),
        ])  # fmt: skip
        self._not_sandboxes = Places([*shared, *targets])
        self._ending = next(
            (e for e in _RESERVED_ENDINGS if not listed.has_name(f"a.{e}")), "example"
        )
        self._common = _unlisted(listed, 500, "192.0.2.0/24", "198.51.100.0/24")
        self._common_v6 = _unlisted(listed, 500, "2001:db8:1::/64")
        self._unshared = _unlisted(listed, 600, "203.0.113.0/24", "2001:db8:2::/64")
        self._own: dict[str, str] = {}
        self._leased: set[str] = set()

    def site(self, rank: int) -> str:
        """One of the sites that ordinary browsing visits."""
        rest, first = divmod(rank, len(_FIRST_WORDS))
        number, second = divmod(rest, len(_SECOND_WORDS))
        return f"{_FIRST_WORDS[first]}{_SECOND_WORDS[second]}{number or ''}.{self._ending}"

    def new_site(self, label: str = "") -> str:
        """A domain and an address that nothing else in the rehearsal uses."""
        first, second = self._dice.choice(_FIRST_WORDS), self._dice.choice(_SECOND_WORDS)
        name = f"{label}.{first}-{second}{len(self._own)}.{self._ending}".lstrip(".")
        self._own[name] = self.new_address()
        return name

    def new_address(self) -> str:
        self._unshared.append(self._unshared.pop(0))
        return self._unshared[-1]

    def resolve(self, name: str, at: float) -> list[str]:
        if name in self._own:
            return [self._own[name]]
        pick = zlib.crc32(f"{name} {at // _ROTATION_S}".encode())
        v4 = [self._common[(pick + step) % len(self._common)] for step in range(1 + pick % 3)]
        # An answer of one family contradicts no address of the other.
        return [*v4, self._common_v6[pick % len(self._common_v6)]]

    def sandboxes(self, entry: RunPolicy | None) -> Iterator[str]:
        """Addresses that no other sandbox has: from the entry's networks while they last."""
        spare = _networks("10.250.0.0/20", "172.30.0.0/20")
        offered = chain(addresses_in(entry.networks if entry else ()), _hosts(spare))
        free = (each for each in offered if not self._not_sandboxes.has_address(each))
        for address in chain(free, _hosts(_networks("fd00:5a::/64"))):
            if address not in self._leased:
                self._leased.add(address)
                yield address


def addresses_in(places: Iterable[Place]) -> Iterator[str]:
    return _hosts(place.network for place in places if place.network)


def _hosts(networks: Iterable[Network]) -> Iterator[str]:
    for network in networks:
        # A policy may list half of the internet, whose first addresses mean this machine.
        usable = network if int(network.network_address) else _networks("192.0.2.0/24")[0]
        yield from map(str, islice(usable.hosts(), _MOST_TRIED))


def _networks(*texts: str) -> list[Network]:
    return [ipaddress.ip_network(text) for text in texts]


def _unlisted(listed: Places, count: int, *ranges: str) -> list[str]:
    free = (each for each in _hosts(_networks(*ranges)) if not listed.has_address(each))
    return list(islice(free, count)) or list(islice(_hosts(_networks(*ranges)), count))
