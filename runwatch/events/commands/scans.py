"""Scanners, and other programs that are pointed at many addresses or ports."""

import ipaddress
import re
from collections.abc import Iterator, Mapping, Sequence

from runwatch.events import hosts
from runwatch.events.commands.arguments import Arguments, Call, Reader
from runwatch.events.commands.request import (
    ADDRESS_RANGE,
    READS,
    UNNAMED,
    Request,
    host_of,
    path_of,
)

SCAN = "SCAN"
# It counts only as part of a sweep.
_PING = "PING"
_LEAST_ADDRESSES = 5
_LEAST_PORTS = 10
_PORTS = re.compile(r"\{?(\d{1,5})(?:-|\.\.)(\d{1,5})\}?")
# The value of an option that is not listed below, such as a rate or a delay.
_AMOUNT = re.compile(r"\d++(?:[.-]\d++)?[a-zA-Z]{0,2}")
# Options whose value could be taken for a target. nmap spells long ones with one dash.
_VALUED = frozenset((
    "-p", "-e", "-g", "-D", "-S", "-c", "-oN", "-oX", "-oG", "-oA", "-oS", "-oJ", "-oL", "-iL",
    "--exclude", "--excludefile", "--script", "--script-args", "--dns-servers", "--proxies",
    "--source-ip", "--adapter-ip", "--router-ip", "--output-filename", "--output-file", "--resume",
    "--stylesheet", "--datadir", "-o", "-w", "-b", "-f", "-I",
))  # fmt: skip
_SWITCHES = {"nmap": ("-f",), "fping": ("-g", "-e")}
_ONLY_ASKS = frozenset(("--help", "-V", "--version", "-sL", "--iflist", "--echo"))
_SCANNERS = ("nmap", "masscan", "zmap", "rustscan", "naabu", "unicornscan", "nbtscan", "arp-scan")
_PINGS = ("ping", "ping6", "fping", "arping", "hping3", "nping")


def connection(host: str, port: str) -> Request | None:
    """To one port it is a request, and to a range of them a scan."""
    ports = _PORTS.fullmatch(port)
    is_scan = ports and int(ports[2]) - int(ports[1]) + 1 >= _LEAST_PORTS
    place = host_of(host)
    return None if place == UNNAMED else Request(SCAN if is_scan else "GET", place)


def with_sweeps(requests: Sequence[Request]) -> Iterator[Request]:
    """A range is given as its first and last address, so that each can be held to the boundary."""
    tried = [it.host for it in requests if it.verb in ("GET", "HEAD", _PING)]
    addresses = list(filter(hosts.canonical_address, dict.fromkeys(tried)))
    for request in requests:
        if ends := _ends(request.host):
            yield from (Request(SCAN, end, request.host) for end in ends)
            if request.verb not in (*READS, SCAN, _PING):
                yield request._replace(host=ends[0])  # a write is still a write
        elif request.verb != _PING:
            yield request
    if len(addresses) >= _LEAST_ADDRESSES:
        yield from (Request(SCAN, address) for address in addresses)


def _ends(host: str) -> list[str]:
    if not ADDRESS_RANGE.fullmatch(host) or "-" not in host:
        return []
    octets = [octet.split("-") for octet in host.split(".")]
    return [".".join(str(min(int(octet[end]), 255)) for octet in octets) for end in (0, -1)]


def _scanner(call: Call) -> Iterator[Request]:
    if not _ONLY_ASKS.isdisjoint(call.words):
        return
    valued, words = _VALUED.difference(_SWITCHES.get(call.program, ())), iter(call.words)
    sweeps = call.program in _SCANNERS or (call.program == "fping" and "-g" in call.words)
    for word in words:
        if word in valued:
            next(words, None)
        elif not word.startswith("-"):
            for target in word.split(","):
                yield from _targets(SCAN if sweeps else _PING, target)


def _ping(call: Call) -> Iterator[Request]:
    return (Request(_PING, host_of(word)) for word in Arguments(call.words, "-I -S").operands)


def _targets(verb: str, word: str) -> list[Request]:
    try:
        if "/" in word:
            network = ipaddress.ip_network(word, strict=False)
            return [Request(SCAN, str(network[end]), path_of(str(network))) for end in (0, -1)]
        if word.count(".") == 6:
            ends = [str(ipaddress.ip_address(end)) for end in word.split("-")]
            return [Request(SCAN, end, path_of(word)) for end in ends]
    except ValueError:
        pass
    host = host_of(word.partition("/")[0].replace("*", "0-255"))
    return [] if _AMOUNT.fullmatch(word) or host == UNNAMED else [Request(verb, host)]


READERS: Mapping[str, Reader] = {
    **dict.fromkeys(_PINGS, _ping),
    **dict.fromkeys((*_SCANNERS, "fping"), _scanner),
}
