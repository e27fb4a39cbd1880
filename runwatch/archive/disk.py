"""How full the disk is, and how long it will last at the rate at which it has been filling."""

import shutil
from collections import deque
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

from runwatch import words
from runwatch.alerts.engine import Fault
from runwatch.policy.retention import RetentionSettings
from runwatch.store.database import Database
from runwatch.store.disk_space import log_bytes

HISTORY = timedelta(hours=3)
# The file grows in jumps, at checkpoints, so a shorter record tells nothing.
SHORTEST = timedelta(minutes=15)
# A warning ends only once there is this many times the room that raised it.
CLEAR_BY = 1.25

_ADVICE = "Make room, or move finished runs to another disk: see `runwatch archive --help`."


@dataclass(frozen=True)
class Space:
    """In bytes. `reusable` is within the database's file, and is filled before the file grows."""

    used: int
    reusable: int
    free: int

    @property
    def room(self) -> int:
        return self.free + self.reusable


def space_of(database: Database) -> Space:
    with database.reading() as session:
        [(used, reusable)] = session.rows("archive/space")
    return Space(used, reusable, shutil.disk_usage(database.path.absolute().parent).free)


class Forecast:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._samples: deque[tuple[datetime, int]] = deque()
        self.space: Space | None = None
        self.seconds_left: float | None = None
        self.fault: Fault | None = None

    def add(self, now: datetime, space: Space, settings: RetentionSettings) -> None:
        samples = self._samples
        if samples and now <= samples[-1][0]:  # the clock was set back
            samples.clear()
        samples.append((now, space.room))
        while now - samples[0][0] > HISTORY:
            samples.popleft()
        rate = max(self._rate(now, span) for span in (SHORTEST, HISTORY / 3, HISTORY))
        self.space, self.seconds_left = space, space.room / rate if rate > 0 else None
        self.fault = self._fault(space, rate, settings)

    def _rate(self, now: datetime, span: timedelta) -> float:
        """Bytes a second. It is the median of three periods, so one large file is no trend."""
        recent = [sample for sample in self._samples if now - sample[0] <= span * 1.1]
        if len(recent) < 4 or now - recent[0][0] < SHORTEST:
            return 0
        marks = [recent[(len(recent) - 1) * third // 3] for third in range(4)]
        return sorted((a[1] - b[1]) / (b[0] - a[0]).total_seconds() for a, b in pairwise(marks))[1]

    def _fault(self, space: Space, rate: float, settings: RetentionSettings) -> Fault | None:
        margin, left = CLEAR_BY if self.fault else 1, self.seconds_left
        state = (
            f"{self._folder} has {words.size(space.free)} free, and the database holds "
            f"{words.size(space.used)}."
        )
        if left is not None and left < margin * settings.warn_before.seconds:
            title = f"the disk will be full in about {words.span(left)}"
            return title, f"{state} It fills by {words.size(rate * 3600)} an hour. {_ADVICE}"
        if space.free < margin * settings.min_free_bytes:
            return "the disk is nearly full", f"{state} {_ADVICE}"
        return None


def disk_status(database: Database, forecast: Forecast | None = None) -> dict[str, int | None]:
    """For the status. Given a forecast, it costs no query."""
    space = (forecast and forecast.space) or space_of(database)
    left = forecast.seconds_left if forecast else None
    return {
        "database_bytes": space.used + log_bytes(database),
        "reusable_bytes": space.reusable,
        "free_bytes": space.free,
        "full_in_s": None if left is None else round(left),
    }
