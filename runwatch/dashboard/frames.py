"""One rendered frame of the Live page, shared by everyone who has the same view open."""

import shlex
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from pathlib import Path
from typing import Any

from runwatch import words
from runwatch.dashboard import figures, headline, sounds, verdict
from runwatch.dashboard.address import Address
from runwatch.dashboard.intake import take_report
from runwatch.dashboard.panels import Drawn, Panels
from runwatch.dashboard.snapshot import TIME_LIMIT_S, Snapshot, View, alarm_of
from runwatch.dashboard.templates import Templates
from runwatch.fleet.overview import Overview
from runwatch.monitor.monitor import Monitor
from runwatch.notify.redaction import Redactor

# The age up to which a frame is shared even though there is news, and if there is none.
SHARED_S = 0.25
SHARED_UNCHANGED_S = 0.9
FORGOTTEN_S = 10
# A panel that is older says so.
BEHIND_AFTER = timedelta(seconds=15)


@dataclass(frozen=True)
class Frame:
    made: float
    committed: int
    runs: list[str]
    as_of: str
    title: str
    # Pausing freezes the panels, but never the alarm above them.
    alarm: dict[str, str]
    panels: dict[str, str]
    figures: dict[str, Any]
    run_labels: dict[str, str] = field(default_factory=dict)
    now: datetime | None = None
    sounds: dict[str, Any] = field(default_factory=dict)


class _Watched:
    """A view that somebody has open. Each has its own lock, so that a slow one delays no other."""

    def __init__(self, monitor: Monitor, with_panels: bool) -> None:
        self.lock = threading.Lock()
        self.panels = Panels(monitor.database) if with_panels else None
        self.frame: Frame | None = None
        self.news: object = None
        self.asked = 0.0

    def lacks(self, news: object) -> bool:
        return news != self.news or bool(self.panels and self.panels.has_more)


class Frames:
    def __init__(
        self,
        monitor: Monitor,
        url: str,
        tokens_file: Path,
        *,
        synthetic: bool,
        fleet: Callable[[], Overview | None] = lambda: None,
    ) -> None:
        self.monitor, self.fleet = monitor, fleet
        self._synthetic = synthetic
        self._lock = threading.Lock()
        self._watched: dict[tuple[View, bool], _Watched] = {}
        self._sources_lock = threading.Lock()
        self._sources: dict[tzinfo, tuple[float, dict[str, str]]] = {}
        self._masked = lru_cache(maxsize=4_096)(Redactor.masked)
        facts = {
            "url": url,
            "synthetic": synthetic,
            "tokens_file": shlex.quote(str(tokens_file.absolute())),
        }
        self.templates = Templates(self.mask, facts)

    def mask(self, text: str) -> str:
        return self._masked(self.monitor.redactor, text)

    def sources(self, zone: tzinfo = UTC) -> dict[str, str]:
        """The parts of the Sources page."""
        with self._sources_lock:
            made, parts = self._sources.get(zone, (-SHARED_UNCHANGED_S, {}))
            if time.monotonic() - made >= SHARED_UNCHANGED_S:
                report = take_report(self.monitor, datetime.now(UTC))
                macros = self.templates.macros("sources", zone)
                names = ("sources", "coverage", "sensors", "gaps", "rejects")
                parts = _texts({name: getattr(macros, name)(report) for name in names})
                self._sources[zone] = time.monotonic(), parts
            return parts

    def heading(
        self, address: Address, frame: Frame, *, ranged: bool, made: datetime | None = None
    ) -> dict[str, str]:
        """The as-of time, and the choice of range and zone."""
        macros = self.templates.macros("heading", address.zone)
        return _texts(
            {
                "clock": macros.clock(made or frame.now),
                "time": macros.time_choice(address, address.view, ranged),
                "problems": macros.notices(address, address.view, ranged),
            }
        )

    def alarm_frame(self, zone: tzinfo) -> Frame:
        """For the banner that every page has. It has no panels."""
        return self._shared(View(window="15m", zone=zone), with_panels=False)

    def frame(self, view: View) -> Frame:
        return self._shared(view, with_panels=True)

    def _shared(self, view: View, *, with_panels: bool) -> Frame:
        with self._lock:
            now = time.monotonic()
            self._watched = {k: w for k, w in self._watched.items() if now - w.asked < FORGOTTEN_S}
            if (view, with_panels) not in self._watched:
                self._watched[view, with_panels] = _Watched(self.monitor, with_panels)
            watched = self._watched[view, with_panels]
            watched.asked = now
        with watched.lock:
            frame, made, committed = watched.frame, time.monotonic(), self.monitor.writer.evaluated
            if frame and made - frame.made < SHARED_S:
                return frame
            with self.monitor.database.reading(TIME_LIMIT_S) as session:
                [news] = session.rows("panels/news")
                if frame and made - frame.made < SHARED_UNCHANGED_S and not watched.lacks(news):
                    return frame
                alarm = alarm_of(session, self.monitor, view, datetime.now(UTC))
            alarm = replace(alarm, fleet=self.fleet())
            watched.news, frame = news, self._with_banner(alarm, made, committed)
            if watched.panels:
                frame = self._with_panels(frame, alarm, *watched.panels.latest(alarm, committed))
            watched.frame, watched.asked = frame, time.monotonic()
            return frame

    def _with_banner(self, alarm: Snapshot, made: float, committed: int) -> Frame:
        parts, banner = self.templates.macros("live", alarm.view.zone), verdict.banner(alarm)
        runs = [run["run"] for run in alarm.runs]
        return Frame(
            made=made,
            committed=committed,
            runs=runs,
            as_of=words.stamp(alarm.now, alarm.view.zone),
            title="runwatch" if banner.tone == "calm" else f"{banner.word} · runwatch",
            alarm=_texts({"banner": parts.banner(banner, alarm.why_nobody_is_notified)}),
            panels={},
            figures={},
            run_labels={run: words.visible(self.mask(run)) for run in runs},
            now=alarm.now,
            sounds={
                "causes": sounds.causes(alarm, self.monitor.notifier.settings.templates.safe),
                "repeat": bool(alarm.why_nobody_is_notified) and not self._synthetic,
            },
        )

    def _with_panels(self, frame: Frame, alarm: Snapshot, drawn: Drawn, places: Snapshot) -> Frame:
        parts, trends = self.templates.macros("live", alarm.view.zone), drawn.snapshot
        tested = replace(alarm, last_probe=trends.last_probe, shift=trends.shift)
        listed = replace(alarm, destinations=places.destinations)
        trends_old, places_old = (
            part.now if alarm.now - part.now > BEHIND_AFTER else None for part in (trends, places)
        )
        above = {
            "trust": parts.trust(verdict.source_chips(alarm), verdict.boundary_chip(tested)),
            "shift": parts.shift(tested, verdict.progress(alarm)),
        }
        panels = {
            "tiles": parts.tiles(headline.tiles(replace(trends, destinations=places.destinations))),
            "welcome": parts.welcome(alarm),
            "egress-note": parts.egress_note(trends, trends_old),
            "actions-note": parts.actions_note(trends_old),
            "egress-empty": parts.empty_chart(trends, trends.egress, "Nothing went outside"),
            "actions-empty": parts.empty_chart(trends, trends.actions, "No actions"),
            "destinations": parts.destinations(listed, places_old),
            "alerts": parts.alerts(alarm),
        }
        for name, figure in drawn.figures.items():
            panels[f"{name}-legend"] = parts.legend(figures.legend(figure))
        alarming = frame.alarm | _texts(above)
        return replace(frame, alarm=alarming, panels=_texts(panels), figures=drawn.figures)


def _texts(parts: dict[str, Any]) -> dict[str, str]:
    return {name: str(text).strip() for name, text in parts.items()}
