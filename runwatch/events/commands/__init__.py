"""Find the network requests that an action makes. Start at `requests_in`, then `tools`.

Text that is only printed, searched for or written to a file gives no request, unless the same
action then runs it. Nothing is executed, so a request in a branch that is never taken is listed.
"""

from functools import lru_cache

from runwatch.events.commands import forges, tools
from runwatch.events.commands.fast_path import plain_request
from runwatch.events.commands.interpreter import Session
from runwatch.events.commands.request import Request, listed

_CACHED_CHARS = 2_048
# More than a model writes in one call. Following megabytes of script would hold up the source.
_READ_CHARS = 262_144


def requests_in(tool: str, given: str | None, output: str | None = None) -> list[str] | None:
    """Each distinct request as "VERB host path", or None if there is none."""
    given = given or ""
    if tools.is_shell(tool) and (fetch := plain_request(given)):
        return [fetch]
    found = (_cached if len(given) <= _CACHED_CHARS else _read)(tool, given)
    if not found:
        return None
    return listed(forges.with_writes_placed(found, output) if output else found)


def _read(tool: str, given: str) -> tuple[Request, ...]:
    if len(given) > _READ_CHARS:
        given = f"{given[: _READ_CHARS // 2]}\n{given[-_READ_CHARS // 2 :]}"
    steps = tools.read(tool, given)
    return tuple(dict.fromkeys(Session(len(given)).follow(steps))) if steps else ()


# An action's start and its end carry the same input, and agents repeat themselves.
_cached = lru_cache(maxsize=4_096)(_read)
