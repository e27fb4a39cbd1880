"""Reads the chosen run, time and zone from a URL, and builds links."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from urllib.parse import urlencode

from runwatch import zones

LIVE = ""
WINDOWS: dict[str, timedelta | None] = {
    "15m": timedelta(minutes=15),
    "1h": timedelta(hours=1),
    "8h": timedelta(hours=8),
    "ALL": None,
}


@dataclass(frozen=True)
class View:
    run: str | None = None
    window: str = "1h"
    # A chosen range takes the window's place.
    since: datetime | None = None
    until: datetime | None = None
    zone: tzinfo = UTC

    @property
    def is_range(self) -> bool:
        return bool(self.since or self.until)

    def link(self, page: str, /, **query: object) -> str:
        """The URL of another page, for the same run and zone."""
        return href(page, **query, run=self.run, tz=zone_in_url(self.zone))


@dataclass(frozen=True)
class Address:
    page: str
    query: Mapping[str, str]

    def text(self, key: str) -> str | None:
        return self.query.get(key) or None

    def number(self, key: str) -> int | None:
        given = self.query.get(key, "")
        return int(given) if given.isascii() and given.isdigit() and len(given) < 18 else None

    def choice(self, key: str, choices: Mapping[str, object]) -> str:
        """The first of `choices` is the default."""
        return self.query[key] if self.query.get(key) in choices else next(iter(choices))

    def moment(self, key: str) -> datetime | None:
        try:
            return zones.moment_in(self.query.get(key, ""), self.zone)
        except ValueError:
            return None

    @property
    def zone(self) -> tzinfo:
        try:
            return zones.zone_named(self.text("tz"))
        except ValueError:
            return UTC

    @property
    def view(self) -> View:
        default = View.window if self.page == LIVE else "ALL"
        window = self.query.get("window", "").lower()
        since, until = self.moment("from"), self.moment("to")
        if since and until and since >= until:
            since = until = None
        return View(
            run=self.text("run"),
            window=next((name for name in WINDOWS if name.lower() == window), default),
            since=since,
            until=until,
            zone=self.zone,
        )

    def problems(self) -> list[str]:
        """A message for each value in the URL that cannot be read."""
        found = []
        try:
            zones.zone_named(self.text("tz"))
        except ValueError as error:
            found.append(f"{error}, so times are in UTC.")
        for key in ("from", "to", "at"):
            try:
                zones.moment_in(self.query.get(key) or "2000-01-01", UTC)
            except ValueError as error:
                found.append(f"{error}, so it is ignored.")
        if self.moment("from") and self.moment("to") and not self.view.since:
            found.append("The time range ends before it begins, so it is ignored.")
        return found

    def __hash__(self) -> int:
        return hash((self.page, frozenset(self.query.items())))

    def changed(self, **changes: object) -> str:
        """This view's URL with some values replaced, or taken out by None."""
        return href(self.page, **{**self.query, **changes})


def href(page: str, /, **query: object) -> str:
    given = {key: _url_value(value) for key, value in query.items() if value not in (None, "")}
    return f"/{page}?{urlencode(given, safe=':', errors='replace')}" if given else f"/{page}"


def zone_in_url(zone: tzinfo) -> str | None:
    return None if zone is UTC else str(zone)


def _url_value(value: object) -> object:
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
    return value
