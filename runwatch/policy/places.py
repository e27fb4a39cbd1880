"""Lists of names and networks, as `allow`, `targets`, `networks` and `hosts` give them."""

import ipaddress
from collections.abc import Iterable

from runwatch.events import hosts

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


class Place:
    """One entry: a name, `*.name`, an address or a network."""

    def __init__(self, text: str) -> None:
        self.text = text.strip()
        self.network = _network(self.text)
        self.name = None if self.network else _name(self.text)


class Places:
    def __init__(self, places: Iterable[Place]) -> None:
        listed = list(places)
        self._networks = [place.network for place in listed if place.network]
        self._names = {place.name for place in listed if place.name}
        self._suffixes = tuple(name[1:] for name in self._names if name.startswith("*."))

    def has_address(self, address: str | None) -> bool:
        if address is None or not self._networks:
            return False
        spellings = map(ipaddress.ip_address, {address, hosts.behind_nat64(address)})
        return any(parsed in network for parsed in spellings for network in self._networks)

    def has_name(self, name: str | None) -> bool:
        if name is None:
            return False
        return (name in self._names or name.endswith(self._suffixes)) and hosts.is_well_formed(name)


def _network(text: str) -> Network | None:
    try:
        network = ipaddress.ip_network(text, strict=False)
    except ValueError:
        if "://" not in text and ("/" in text or text.replace(".", "").strip("*").isdigit()):
            raise ValueError(
                f"{text!r} is not an address or a network such as 10.20.0.0/16"
            ) from None
        return None
    return network


def _name(text: str) -> str:
    wildcard = "*." if text.startswith("*.") else ""
    bare = text.removeprefix(wildcard)
    name = hosts.parse_host(bare).name
    if name and ":" in bare and hosts.is_well_formed(name):
        raise ValueError(f"{text!r} has a scheme or a port; write {wildcard + name!r}")
    if name is None or not hosts.is_well_formed(name):
        raise ValueError(f"{text!r} is not a host name, *.name, an address or a network")
    return wildcard + name
