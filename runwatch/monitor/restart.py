"""Replace this process with a fresh one. All that matters is stored, as it must be for a crash."""

import logging
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NoReturn

import msgspec

log = logging.getLogger(__name__)

_VARIABLE = "RUNWATCH_RESTARTED"


class Restart(msgspec.Struct):
    cause: str
    # The targets that know of the outage, and must be told when it ends.
    notified: list[str]
    began: datetime | None = None
    announced_s: float | None = None  # on the monotonic clock, which a new program shares


def start_afresh(restart: Restart, more_arguments: Sequence[str] = ()) -> NoReturn:
    """The process keeps its id, so whatever supervises it sees no exit."""
    log.error("restarting, to open the database again: %s", restart.cause)
    # The web server leaves its socket open to a new program, which could then not have the port.
    for descriptor in (int(path.name) for path in Path("/dev/fd").iterdir()):
        with suppress(OSError):
            os.set_inheritable(descriptor, descriptor <= 2)
    environment = {**os.environ, _VARIABLE: msgspec.json.encode(restart).decode()}
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:], *more_arguments], environment)


def inherited() -> Restart | None:
    """What the process before this one left, if it restarted itself."""
    left = os.environ.pop(_VARIABLE, None)
    return msgspec.json.decode(left, type=Restart) if left else None
