"""When the Live page's costly panels are read again: destinations promptly, charts at leisure."""

import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from runwatch.dashboard import figures
from runwatch.dashboard.cache import Cached
from runwatch.dashboard.snapshot import TIME_LIMIT_S, Snapshot, destinations_of, with_trends
from runwatch.store.database import Database

# However slow a flood makes a panel, it rests this many times as long as it took.
REST_OVER_COST = 4
PLACES_PATIENCE_S = 0.2
# While events flow, a chart moves by a few pixels in this time, and every tab must draw it anew.
CHARTS_EVERY_S = 5
# After a lull, this many changes are charted at once.
PROMPT_CHARTS = 3


@dataclass(frozen=True)
class Drawn:
    snapshot: Snapshot
    figures: dict[str, Any]


class Panels:
    """For one view, and one thread at a time."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._parts: tuple[Cached[Drawn], Cached[Snapshot]] | None = None
        self._shown: tuple[Drawn, Snapshot] | None = None
        self._committed = self._charted = self._listed = 0
        self._charts_due = 0.0

    @property
    def has_more(self) -> bool:
        """Whether a part has been made since the last frame, or was owed to it and now can be."""
        if not (self._parts and self._shown):
            return False
        (charts, places), (drawn, listed) = self._parts, self._shown
        is_owed = self._listed != self._committed and _is_due(places, changed=True)
        return is_owed or charts.part is not drawn or places.part is not listed

    def latest(self, alarm: Snapshot, committed: int) -> tuple[Drawn, Snapshot]:
        """The charts, and a snapshot with the destinations. `committed` is the last change."""
        draw, list_places = partial(self._draw, alarm), partial(self._list_places, alarm)
        if self._parts is None:
            self._parts = Cached.by(draw), Cached.by(list_places)
            self._charted = self._listed = committed
        (charts, places), self._committed = self._parts, committed
        if _is_due(places, changed=committed != self._listed):
            self._listed = committed
            places.remake(list_places, PLACES_PATIENCE_S)
        now, changed = time.monotonic(), committed != self._charted
        if now >= self._charts_due and _is_due(charts, changed=changed):
            if changed:
                saved = now - (PROMPT_CHARTS - 1) * CHARTS_EVERY_S
                self._charts_due = max(self._charts_due, saved) + CHARTS_EVERY_S
            self._charted = committed
            charts.remake(draw, 0)
        self._shown = charts.part, places.part
        return self._shown

    def _draw(self, alarm: Snapshot) -> Drawn:
        with self._database.reading(TIME_LIMIT_S) as session:
            snapshot = with_trends(session, alarm)
        drawn = {"egress": figures.egress_figure, "actions": figures.actions_figure}
        return Drawn(snapshot, {name: of(snapshot).to_plotly_json() for name, of in drawn.items()})

    def _list_places(self, alarm: Snapshot) -> Snapshot:
        with self._database.reading(TIME_LIMIT_S) as session:
            return replace(alarm, destinations=destinations_of(session, alarm))


def _is_due(part: Cached[Any], *, changed: bool) -> bool:
    """With nothing stored, time still moves the window on."""
    return part.has_rested(max(REST_OVER_COST * part.cost_s, 0 if changed else CHARTS_EVERY_S))
