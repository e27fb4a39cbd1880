"""One look at the database on behalf of a page, and what the page makes of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

import plotly.graph_objects as go

from runwatch.dashboard.address import Address
from runwatch.dashboard.snapshot import Span, View, span_of
from runwatch.fleet.overview import Overview
from runwatch.monitor.monitor import Monitor
from runwatch.store.archived import Absence, absences
from runwatch.store.session import Row, Session

EARLIEST = datetime(1980, 1, 1, tzinfo=UTC)
LATEST = datetime(9000, 1, 1, tzinfo=UTC)
_LAST_PAGE = 1_000_000


@dataclass(frozen=True)
class Content:
    template: str
    context: Mapping[str, object]
    figures: dict[str, go.Figure] = field(default_factory=dict)


@dataclass(frozen=True)
class Look:
    monitor: Monitor
    session: Session
    address: Address
    now: datetime
    mask: Callable[[str], str]
    fleet: Callable[[], Overview | None] = lambda: None

    @cached_property
    def view(self) -> View:
        return self.address.view

    @cached_property
    def span(self) -> Span:
        """For a chart."""
        return span_of(self.session, self.view, self.now, self.session.records("panels/runs"))[0]

    @property
    def bounds(self) -> dict[str, datetime]:
        """For a list. Unlike a chart's, they are exact, and ALL leaves nothing out."""
        view = self.view
        if view.is_range or view.window == "ALL":
            return {"since": view.since or EARLIEST, "until": view.until or LATEST}
        return {"since": self.span.since, "until": LATEST}

    @property
    def absent(self) -> list[Absence]:
        """What the archive holds of the chosen run and time, newest first."""
        found = absences(self.session, None if self.view.run is None else [self.view.run])
        since, until = self.bounds["since"], self.bounds["until"]
        within = (each for each in found if each.since <= until and each.until >= since)
        return sorted(within, key=lambda each: each.until, reverse=True)

    def page_of(self, rows: int) -> dict[str, int]:
        page = min(self.address.number("page") or 1, _LAST_PAGE)
        return {"rows": rows, "skip": (page - 1) * rows}

    def read(self, query: str, /, **arguments: object) -> list[Row]:
        return self.session.records(f"console/{query}", **{"run": self.view.run, **arguments})


def missing(what: str) -> Content:
    return Content("notice", {"text": what})
