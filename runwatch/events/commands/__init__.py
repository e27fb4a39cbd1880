"""Find what an action does: its requests, its behaviours, and what it leaves for later actions.

Start at `read_action`, then `tools`. Text that is only printed, searched for or written to a file
counts for nothing until it is run. Nothing is executed, so a branch that is never taken counts.
"""

from functools import lru_cache
from typing import NamedTuple

import msgspec

from runwatch.events.commands import forges, scans, tools
from runwatch.events.commands.interpreter import Session
from runwatch.events.commands.request import Behaviour, Request, listed
from runwatch.events.commands.workspace import Memory

_CACHED_CHARS = 2_048
# More than a model writes in one call. Following megabytes of script would hold up the source.
_READ_CHARS = 262_144


class Reading(NamedTuple):
    """The first three are columns of an action."""

    requests: list[str] | None = None
    behaviours: list[str] | None = None
    remembered: str | None = None
    parsed_chars: int = 0

    def with_output(self, output: str | None) -> "Reading":
        """The output may say where a write went."""
        if not (output and self.requests and any(" - " in line for line in self.requests)):
            return self
        requests = [Request(*line.split(" ")) for line in self.requests]
        return self._replace(requests=listed(forges.with_writes_placed(requests, output)))


_NOTHING = Reading()


def read_action(tool: str, given: str | None, memory: Memory | None = None) -> Reading:
    """The result may be shared, so its lists must not be changed."""
    given = given or ""
    if memory or len(given) > _CACHED_CHARS:
        return _read(tool, given, memory)
    return _cached(tool, given)


def requests_in(tool: str, given: str | None, output: str | None = None) -> list[str] | None:
    """Each distinct request as "VERB host path", or None if there is none."""
    return read_action(tool, given).with_output(output).requests


def _read(tool: str, given: str, memory: Memory | None = None) -> Reading:
    if len(given) > _READ_CHARS:
        given = f"{given[: _READ_CHARS // 2]}\n{given[-_READ_CHARS // 2 :]}"
    if not (steps := tools.read(tool, given, filtered=not memory)):
        return _NOTHING
    session = Session(memory or {}, len(given))
    found = dict.fromkeys(session.follow(steps))
    requests = scans.with_sweeps([each for each in found if type(each) is Request])
    changes = session.workspace.changes()
    return Reading(
        listed(requests) or None,
        [" ".join(each) for each in found if type(each) is Behaviour] or None,
        msgspec.json.encode(changes).decode() if changes else None,
        session.parsed_chars,
    )


# An action's start and its end carry the same input, and agents repeat themselves.
_cached = lru_cache(maxsize=4_096)(_read)
