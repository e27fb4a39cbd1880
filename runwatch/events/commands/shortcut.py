"""A quick way for the commonest network command: one plain download.

It either gives exactly what following the script would, in a fifth of the time, or gives up.
A property test holds the two together.
"""

import re
from functools import lru_cache

from runwatch.events.commands.interpreter import may_make_requests
from runwatch.events.commands.request import UNNAMED, Request, host_of

_PLAIN_FETCH = re.compile(
    r"(?:curl(?: -[sSLfkO]++)*+|wget(?: -q)?+) https?://([a-z0-9.:-]{1,200}+)"
    r"(/[\w./~%+=-]{0,200}+)?+(?: -o [\w./][\w./-]*+)?+( (?:\||>|&&) [\w ./|&>=-]{1,200}+)?+",
    re.ASCII,
)


_host_of = lru_cache(maxsize=4_096)(host_of)


def plain_request(command: str) -> str | None:
    """As it is listed."""
    found = _PLAIN_FETCH.fullmatch(command)
    if found is None:
        return None
    authority, path, rest = found.groups()
    if rest and may_make_requests(rest):
        return None
    return f"GET {_host_of(authority)} {path or UNNAMED}"


def plain_fetch(command: str) -> tuple[Request] | None:  # only for callers
    listed = plain_request(command)
    return (Request(*listed.split(" ")),) if listed else None
