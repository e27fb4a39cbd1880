"""A name for a run that falls under one entry of the policy."""

import re
import string
from collections.abc import Container
from fnmatch import fnmatchcase

from runwatch.policy.model import Policy, RunPolicy

_WILDCARD = re.compile(r"\*|\?|\[!?\]?[^\]]*\]")
_CHARACTERS = string.digits + string.ascii_letters + "-_." + string.punctuation


def run_name(
    policy: Policy, entry: RunPolicy | None, number: int, taken: Container[str] = ()
) -> str | None:
    """None where earlier entries, or other runs, take every name that was tried."""
    pattern = entry.match if entry else "*"
    for turn in range(len(_CHARACTERS)):
        for filler in (f"rehearsal-{number + turn}", f"{number + turn}", _CHARACTERS[turn], ""):
            name = _filled(pattern, filler, turn)
            if name and name not in taken and policy.for_run(name) is entry:
                return name
    return None


def _filled(pattern: str, filler: str, turn: int) -> str:
    def fill(wildcard: re.Match[str]) -> str:
        if wildcard[0] == "*":
            return filler
        fitting = [each for each in _CHARACTERS if fnmatchcase(each, wildcard[0])] or [
            wildcard[0][1]
        ]
        return fitting[turn % len(fitting)]

    return _WILDCARD.sub(fill, pattern)
