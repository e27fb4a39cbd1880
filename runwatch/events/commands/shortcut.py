"""A quick way for the commonest network command: one plain download.

It either gives exactly what following the script would, in a fifth of the time, or gives up.
A property test holds the two together.
"""

import re

from runwatch.events.commands.request import Request, host_of, path_of
from runwatch.events.commands.running import may_make_requests

_PLAIN_FETCH = re.compile(
    r"(?:curl(?: -[sSLfkO]++)*+|wget(?: -q)?+) https?://([a-z0-9.:-]{1,200}+)"
    r"(/[\w./~%+=-]{0,200}+)?+(?: -o [\w./][\w./-]*+)?+( (?:\||>|&&) [\w ./|&>=-]{1,200}+)?+",
    re.ASCII,
)


def plain_fetch(command: str) -> tuple[Request] | None:
    found = _PLAIN_FETCH.fullmatch(command)
    if found is None or (found[3] and may_make_requests(found[3])):
        return None
    return (Request("GET", host_of(found[1]), path_of(found[2] or "")),)
