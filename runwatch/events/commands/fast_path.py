"""A fast path for the commonest network command: one plain download.

It gives exactly what the interpreter would, in a fifth of the time, or else returns None.
A property test compares the two.
"""

import re
from functools import lru_cache

from runwatch.events.commands.interpreter import may_make_requests
from runwatch.events.commands.request import UNNAMED, host_of

_PLAIN_FETCH = re.compile(
    r"(?:curl(?: -[sSLfkO]++)*+|wget(?: -q)?+) https?://([a-z0-9.:-]{1,200}+)"
    r"(/[\w./~%+=-]{0,200}+)?+(?: -o [\w./][\w./-]*+)?+( (?:\||>|&&) [\w ./|&>=-]{1,200}+)?+",
    re.ASCII,
)


_host_of = lru_cache(maxsize=4_096)(host_of)


def plain_request(command: str) -> str | None:
    """The request as `VERB host path`."""
    found = _PLAIN_FETCH.fullmatch(command)
    if found is None:
        return None
    authority, path, rest = found.groups()
    if rest and may_make_requests(rest):
        return None
    return f"GET {_host_of(authority)} {path or UNNAMED}"
