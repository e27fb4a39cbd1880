"""The [handover] table: when shifts change, and where the handover goes."""

import re
from datetime import UTC, datetime, time, timedelta

from runwatch.policy.tables import Table, Text
from runwatch.zones import zone_named

_TIME_OF_DAY = re.compile(r"([01]?[0-9]|2[0-3]):[0-5][0-9]")
_SCHEME = re.compile(r"[a-z0-9]{1,32}://", re.IGNORECASE)


class HandoverSettings(Table, frozen=True, kw_only=True):
    times: tuple[str, ...] = ()
    zone: Text | None = None
    urls: tuple[str, ...] | None = None
    browser: Text | None = None

    def __post_init__(self) -> None:
        for index, text in enumerate(self.times):
            if not _TIME_OF_DAY.fullmatch(text):
                raise ValueError(f'times[{index}]: {text!r} is not a time of day such as "08:00"')
        try:
            zone_named(self.zone)
        except ValueError as error:
            raise ValueError(f"zone: {error}") from None
        for index, url in enumerate(self.urls or ()):
            # The URL is not quoted, since it holds a secret.
            if not _SCHEME.match(url.strip()):
                raise ValueError(f"urls[{index}]: give an Apprise URL, such as json://host/path")
        if self.urls and not self.times:
            raise ValueError('urls: nothing is sent without times, such as ["08:00", "20:00"]')

    def last_change(self, moment: datetime) -> datetime:
        """The latest shift time up to and including `moment`. There must be `times`."""
        return max(change for change in self._changes_around(moment) if change <= moment)

    def next_change(self, moment: datetime) -> datetime:
        return min(change for change in self._changes_around(moment) if change > moment)

    def _changes_around(self, moment: datetime) -> list[datetime]:
        """A time that the clocks skip comes an hour later; one that they repeat comes once."""
        zone = zone_named(self.zone)
        today = moment.astimezone(zone).date()
        return [
            datetime.combine(today + timedelta(days), time.fromisoformat(text.zfill(5)), zone)
            .astimezone(UTC)
            for days in range(-2, 3)
            for text in self.times
        ]  # fmt: skip
