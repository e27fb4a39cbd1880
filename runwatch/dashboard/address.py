"""A view as its URL spells it, and the URL of any other view."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from urllib.parse import urlencode

from runwatch import zones
from runwatch.dashboard.snapshot import WINDOWS, View

LIVE = ""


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
        usual = View.window if self.page == LIVE else "ALL"
        window = self.query.get("window", "").lower()
        since, until = self.moment("from"), self.moment("to")
        if since and until and since >= until:
            since = until = None
        return View(
            run=self.text("run"),
            window=next((name for name in WINDOWS if name.lower() == window), usual),
            since=since,
            until=until,
            zone=self.zone,
        )

    def problems(self) -> list[str]:
        """What the URL asks for and is not given, since it cannot be read."""
        found = []
        try:
            zones.zone_named(self.text("tz"))
        except ValueError as error:
            found.append(f"{error}, so times are in UTC.")
        for key in ("from", "to", "at"):
            try:
                zones.moment_in(self.query.get(key) or "2000-01-01", UTC)
            except ValueError as error:
                found.append(f"{error}, so it is left out.")
        if self.moment("from") and self.moment("to") and not self.view.since:
            found.append("The time range ends before it begins, so it is left out.")
        return found

    def changed(self, **changes: object) -> str:
        """This view's URL with some values replaced, or taken out by None."""
        return href(self.page, **{**self.query, **changes})


def href(page: str, /, **query: object) -> str:
    given = {key: _spelled(value) for key, value in query.items() if value not in (None, "")}
    return f"/{page}?{urlencode(given, safe=':', errors='replace')}" if given else f"/{page}"


def zone_in_url(zone: tzinfo) -> str | None:
    return None if zone is UTC else str(zone)


def _spelled(value: object) -> object:
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
    return value
