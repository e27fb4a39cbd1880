"""The body of each page beyond Live, made on a thread so that a slow one never delays the alarm."""

import logging
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import duckdb

from runwatch import words
from runwatch.dashboard.address import Address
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
            content = VIEWS[address.page].content(Look(monitor, session, address, now, frames.mask))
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
        self._sheet = _notice(frames, "Working…")
        self._maker: threading.Thread | None = None
        self._due = 0.0
        self._outdated = False

    def outdate(self) -> None:
        self._outdated = True

    def latest(self, patience_s: float) -> Sheet:
        idle = not (self._maker and self._maker.is_alive())
        if idle and (self._outdated or time.monotonic() >= self._due):
            self._outdated = False
            self._maker = threading.Thread(target=self._make, name="sheet", daemon=True)
            self._maker.start()
        if self._maker:
            self._maker.join(patience_s)
        return self._sheet

    def _make(self) -> None:
        began = time.monotonic()
        self._sheet = make_sheet(self._frames, self.address, datetime.now(UTC))
        rest = max(FRESH_S, REST_OVER_COST * (time.monotonic() - began))
        self._due = float("inf") if VIEWS[self.address.page].still else time.monotonic() + rest


def _notice(frames: Frames, text: str) -> Sheet:
    return Sheet(frames.templates.render("notice", UTC, {"text": text}))
