"""Host names and addresses, each in one spelling."""

import ipaddress
import re
import socket
from functools import cache, lru_cache
from typing import NamedTuple

from publicsuffixlist import PublicSuffixList

NAME_LENGTH = 253

_NAME = re.compile(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)*")
_LEGACY_IPV4 = re.compile(r"(?:0x[0-9a-f]+|\d+)(?:\.(?:0x[0-9a-f]+|\d+)){0,3}", re.ASCII)
_URL_AUTHORITY = re.compile(r"[a-z][a-z0-9+.-]*://(?:[^/?#\\]*@)?([^/?#\\]+)")
_WITH_PORT = re.compile(r"\[([^\]]+)\](?::(\d{0,5}))?|([^:]+):(\d{0,5})", re.ASCII)
# Not `is_private`, which is also true of the documentation ranges.
_LOCAL = [
    ipaddress.ip_network(text)
    for text in (
        "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "169.254.0.0/16",
        "127.0.0.0/8", "fc00::/7", "fe80::/10", "::1",
    )
]  # fmt: skip
# The prefixes that mean NAT64 on every network (RFC 6052 and RFC 8215).
_NAT64 = [ipaddress.IPv6Network(text) for text in ("64:ff9b::/96", "64:ff9b:1::/96")]
# A log writes a dot within a label as "\.".
_LABEL = re.compile(r"(?:\\.?|[^.\\])+", re.DOTALL)


class Host(NamedTuple):
    name: str | None
    address: str | None
    port: int | None


@lru_cache(maxsize=65_536)
def canonical_address(text: str) -> str | None:
    try:
        address = ipaddress.ip_address(text.strip().strip("[]").partition("%")[0])
    except ValueError:
        return None
    return str(getattr(address, "ipv4_mapped", None) or address)


def is_loopback(host: str) -> bool:
    address = canonical_address(host)
    return ipaddress.ip_address(address).is_loopback if address else host.lower() == "localhost"


@lru_cache(maxsize=16_384)
def is_local(address: str) -> bool:
    parsed = ipaddress.ip_address(address)
    return any(parsed in network for network in _LOCAL)


@lru_cache(maxsize=16_384)
def is_public(address: str | None) -> bool:
    if address is None:
        return False
    parsed = ipaddress.ip_address(address)
    return not (is_local(address) or parsed.is_unspecified or parsed.is_multicast)


def behind_nat64(address: str) -> str:
    """The IPv4 address that a canonical address is translated to, or else the address itself."""
    if address.startswith("64:ff9b:"):
        parsed = ipaddress.IPv6Address(address)
        inner = ipaddress.IPv4Address(parsed.packed[-4:])
        # The translator's loopback is not the sandbox's.
        if any(parsed in net for net in _NAT64) and not (inner.is_loopback or inner.is_unspecified):
            return str(inner)
    return address


def is_well_formed(name: str) -> bool:
    """Only such a name can match a policy: "evil.example/.allowed.example" must not."""
    return _NAME.fullmatch(name) is not None


@lru_cache(maxsize=65_536)
def parse_host(text: str) -> Host:
    """Read what a log calls a host: a name, an address or a URL, with or without a port."""
    text = text.strip().lower()
    if url := _URL_AUTHORITY.match(text):
        text = url[1]
    port = None
    if split := _WITH_PORT.fullmatch(text):
        text = split[1] or split[3]
        digits = split[2] or split[4]
        port = int(digits) if digits and int(digits) < 65_536 else None
    if not text.isascii():
        text = _punycode(text)
    text = text.rstrip(".") or text
    if address := canonical_address(text) or _legacy_ipv4(text):
        return Host(None, address, port)
    # The end of a name says whose it is, so an over-long one loses its start.
    return Host(text[-NAME_LENGTH:].lstrip(".") or text[:1] or None, None, port)


@lru_cache(maxsize=65_536)
def registrable_domain(name: str) -> str:
    """The private section of the suffix list counts, so that tenants of one host stay apart."""
    if is_well_formed(name):
        return _suffixes().privatesuffix(name) or name
    # DNS allows any byte in a label, and delivers the query to the domain's servers all the same.
    labels = _LABEL.findall(name)
    plain = ".".join(label if is_well_formed(label) else "_" for label in labels)
    domain = _suffixes().privatesuffix(plain)
    return ".".join(labels[-1 - domain.count(".") :]) if domain else name


@lru_cache(maxsize=4_096)
def is_top_level_domain(label: str) -> bool:
    return _suffixes().publicsuffix(f"a.{label}", accept_unknown=False) is not None


def could_be_public(last_label: str) -> bool:
    return last_label == "example" or is_top_level_domain(last_label)


@cache
def _suffixes() -> PublicSuffixList:
    return PublicSuffixList()


def _legacy_ipv4(text: str) -> str | None:
    """3405803785 and 0xcb.0.113.9 look like names, but clients connect to them as addresses."""
    if not _LEGACY_IPV4.fullmatch(text):
        return None
    try:
        return socket.inet_ntoa(socket.inet_aton(text))
    except OSError:
        return None


def _punycode(text: str) -> str:
    try:
        return text.encode("idna").decode("ascii")
    except UnicodeError:
        return text
