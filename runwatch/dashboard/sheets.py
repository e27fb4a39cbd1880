"""The body of each page beyond Live, made on a thread so that a slow one never delays the alarm."""

import logging
import math
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import duckdb

from runwatch import words
from runwatch.dashboard.address import Address
from runwatch.dashboard.cache import Cached
from runwatch.dashboard.frames import Frames
from runwatch.dashboard.views import VIEWS
from runwatch.dashboard.views.look import Look

log = logging.getLogger(__name__)

TIME_LIMIT_S = 20
FRESH_S = 1.5
# A page that is costly to make is made less often, so that viewers cannot starve the intake.
REST_OVER_COST = 8


@dataclass(frozen=True)
class Sheet:
    html: str
    figures: dict[str, Any] = field(default_factory=dict)
    made: datetime | None = None


def make_sheet(frames: Frames, address: Address, now: datetime) -> Sheet:
    monitor = frames.monitor
    try:
        with monitor.database.reading(TIME_LIMIT_S) as session:
            look = Look(monitor, session, address, now, frames.mask, frames.fleet)
            content = VIEWS[address.page].content(look)
        context = {**content.context, "address": address, "view": address.view, "now": now}
        html = frames.templates.render(content.template, address.zone, context)
        return Sheet(html, {name: f.to_plotly_json() for name, f in content.figures.items()}, now)
    except duckdb.InterruptException:
        return _notice(frames, f"This took over {TIME_LIMIT_S} s. Choose a shorter time range.")
    except Exception as error:
        log.exception("the page /%s could not be made", address.page)
        return _notice(frames, f"This page could not be made: {words.first_line(error)}")


class SheetKeeper:
    """For one tab at one address."""

    def __init__(self, frames: Frames, address: Address) -> None:
        self.address = address
        self._frames = frames
        self._sheet = Cached(_notice(frames, "Working…"))
        self._outdated = True

    def outdate(self) -> None:
        self._outdated = True

    def latest(self, patience_s: float) -> Sheet:
        rest_s = max(FRESH_S, REST_OVER_COST * self._sheet.cost_s)
        rest_s = math.inf if VIEWS[self.address.page].still else rest_s
        if self._sheet.has_rested(0 if self._outdated else rest_s):
            self._outdated = False
            self._sheet.remake(self._make, patience_s)
        return self._sheet.part

    def _make(self) -> Sheet:
        return make_sheet(self._frames, self.address, datetime.now(UTC))


def _notice(frames: Frames, text: str) -> Sheet:
    return Sheet(frames.templates.render("notice", UTC, {"text": text}))
