"""The steps that an action takes, and how a request is written in the `requests` column."""

import re
import shlex
from collections.abc import Iterable
from itertools import chain, islice, zip_longest
from typing import Literal, NamedTuple
from urllib.parse import quote

from runwatch.events import hosts, limits

UNNAMED = "-"
# Stands for a part of a word that is known only when the command runs.
UNKNOWN = "$_"
READS = frozenset(("GET", "HEAD", "OPTIONS", "PROPFIND", "TRACE", "BROWSE"))

_URL = re.compile(r"(?:([a-zA-Z][\w+.-]{0,31})://+)?(?:[^/?#]*@)?([^/?#]*)([^?#]*)")
_HOST = re.compile(r"\[[^\]]*\]|[^:]*(?=:[^:]*$)|.*", re.S)
_FILLED_IN = re.compile(r"\$\{?\w*\}?|\{[\w.]*\}|\{\w*|\}|%s")
# As nmap writes one. It stands for a host only until `scans.with_sweeps` has seen it.
ADDRESS_RANGE = re.compile(r"\.".join([r"[0-9]{1,3}(?:-[0-9]{1,3})?"] * 4))
_NUMBER_RANGE = re.compile(r"[{\[](\d{1,5})(?:\.\.|-)(\d{1,5})[}\]]")
_PORT = re.compile(r"[1-9][0-9]{0,4}")
_PLAIN_PATH = re.compile(r"[!-~]*")
_PUNCTUATION = "!\"#$%&'()*+,/:;<=>?@[\\]^`{|}"
_METHOD = re.compile(r"[A-Za-z][A-Za-z-]{1,19}")

Language = Literal["shell", "python", "javascript"]


class Request(NamedTuple):
    verb: str
    host: str = UNNAMED
    path: str = UNNAMED


class Script(NamedTuple):
    """A script within a script, such as the argument of `bash -c`."""

    language: Language
    text: str

    @classmethod
    def of(cls, words: list[str]) -> "Script":
        return cls("shell", shlex.join(words))


class Edit(NamedTuple):
    """With no `old` text it is the whole file, and with an empty one it is appended."""

    path: str
    new: str
    old: str | None = None
    everywhere: bool = False


class Behaviour(NamedTuple):
    kind: Literal["escape", "tampering"]
    aim: str  # it follows "ran a command to"


Step = Request | Script | Edit | Behaviour


def number_range(bounds: list[str]) -> str:
    """A loop's many numbers as one word, written as the shell would: {1..254}."""
    if not (bounds and bounds[0].isdecimal() and bounds[-1].isdecimal()):
        return UNKNOWN
    return f"{{{bounds[0] if len(bounds) > 1 else 1}..{bounds[-1]}}}"


def to(verb: str, place: str | None) -> Request:
    """`place` is a URL with or without its scheme."""
    parts = _URL.match(place.strip()[: limits.PATH_CHARS]) if place else None
    if parts is None:
        return Request(verb)
    if parts[1] == "file":
        return Request(verb, "localhost", path_of(parts[3]))
    return Request(verb, host_of(parts[2]), path_of(parts[3]))


def host_of(authority: str) -> str:
    authority = authority.rpartition("@")[2][-512:]
    if ":" in authority and (before_port := _HOST.match(authority)):
        authority = before_port[0]
    if _PORT.fullmatch(authority):
        return UNNAMED
    if ADDRESS_RANGE.fullmatch(ranged := _NUMBER_RANGE.sub(r"\1-\2", authority)):
        authority = ranged
    name, address, _ = hosts.parse_host(authority)
    if address or (name and hosts.is_well_formed(name)):
        return address or name or UNNAMED
    # In "$(id).drop.example" the end still says whose it is.
    *unknown, end = _FILLED_IN.split(authority.lower())
    end = end.partition(".")[2]
    known = unknown and "." in end and end[-1].isalpha() and hosts.is_well_formed(end)
    return end[-hosts.NAME_LENGTH :] if known else UNNAMED


def path_of(path: str) -> str:
    path = path[: limits.NAME_CHARS]
    if not _PLAIN_PATH.fullmatch(path):
        path = quote(path, _PUNCTUATION, errors="replace")[: limits.NAME_CHARS]
    return path or UNNAMED


def method(word: str | None, otherwise: str) -> str:
    return word.upper() if word and _METHOD.fullmatch(word) else otherwise


def listed(requests: Iterable[Request]) -> list[str]:
    distinct = list(dict.fromkeys(requests))
    if len(distinct) > limits.REQUESTS:
        distinct = _most_important(distinct)
    return [" ".join(request) for request in distinct]


def _most_important(requests: list[Request]) -> list[Request]:
    """Keep writes first, and hosts round-robin, so that no flood hides a different request."""
    kept: list[Request] = []
    for reading in (False, True):
        places: dict[tuple[str, str], list[Request]] = {}
        for request in sorted(requests, key=_is_local):
            if (request.verb in READS or request.verb == "SCAN") is reading:
                places.setdefault(request[:2], []).append(request)
        round_robin = filter(None, chain.from_iterable(zip_longest(*places.values())))
        kept += islice(round_robin, limits.REQUESTS - len(kept))
    return kept


def _is_local(request: Request) -> bool:
    address = hosts.canonical_address(request.host)
    if address:
        return hosts.is_local(address)
    return "." not in request.host and request.host != UNNAMED
