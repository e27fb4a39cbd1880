"""One rendered frame of the Live page, shared by everyone who has the same view open."""

import shlex
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from pathlib import Path
from typing import Any

from runwatch import words
from runwatch.dashboard import figures, headline, verdict
from runwatch.dashboard.address import Address
from runwatch.dashboard.intake import take_report
from runwatch.dashboard.snapshot import Snapshot, View, take_snapshot
from runwatch.dashboard.templating import Templates
from runwatch.monitor.monitor import Monitor
from runwatch.paging.redacting import Redactor

# The age up to which a frame is shared even though more has been stored, and if nothing has.
SHARED_S = 0.25
SHARED_UNCHANGED_S = 0.8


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


class Frames:
    def __init__(self, monitor: Monitor, url: str, tokens_file: Path, *, synthetic: bool) -> None:
        self.monitor = monitor
        self._lock = threading.Lock()
        self._latest: dict[View, Frame] = {}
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
        with self._lock:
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
        """For the banner that every page has. The shortest window costs the least."""
        return self.frame(View(window="15m", zone=zone))

    def frame(self, view: View) -> Frame:
        with self._lock:
            now, committed = time.monotonic(), self.monitor.writer.judged
            self._latest = {
                each: frame
                for each, frame in self._latest.items()
                if now - frame.made
                < (SHARED_UNCHANGED_S if frame.committed == committed else SHARED_S)
            }
            if view not in self._latest:
                snapshot = take_snapshot(self.monitor, view, datetime.now(UTC))
                self._latest[view] = self._render(snapshot, now, committed)
            return self._latest[view]

    def _render(self, snapshot: Snapshot, made: float, committed: int) -> Frame:
        parts, banner = self.templates.macros("live", snapshot.view.zone), verdict.banner(snapshot)
        alarm = {
            "banner": parts.banner(banner),
            "trust": parts.trust(verdict.source_chips(snapshot), verdict.boundary_chip(snapshot)),
            "shift": parts.shift(snapshot, verdict.progress(snapshot)),
        }
        panels = {
            "tiles": parts.tiles(headline.tiles(snapshot)),
            "welcome": parts.welcome(snapshot),
            "egress-note": parts.egress_note(snapshot),
            "actions-note": parts.actions_note(),
            "egress-empty": parts.empty_chart(snapshot, snapshot.egress, "Nothing went outside"),
            "actions-empty": parts.empty_chart(snapshot, snapshot.actions, "No actions"),
            "destinations": parts.destinations(snapshot),
            "alerts": parts.alerts(snapshot),
        }
        drawn = {
            "egress": figures.egress_figure(snapshot).to_plotly_json(),
            "actions": figures.actions_figure(snapshot).to_plotly_json(),
        }
        panels |= {f"{name}-legend": parts.legend(figures.legend(f)) for name, f in drawn.items()}
        runs = [run["run"] for run in snapshot.runs]
        return Frame(
            made=made,
            committed=committed,
            runs=runs,
            as_of=words.stamp(snapshot.now, snapshot.view.zone),
            title="runwatch" if banner.tone == "calm" else f"{banner.word} · runwatch",
            alarm=_texts(alarm),
            panels=_texts(panels),
            figures=drawn,
            run_labels={run: words.visible(self.mask(run)) for run in runs},
            now=snapshot.now,
        )


def _texts(parts: dict[str, Any]) -> dict[str, str]:
    return {name: str(text).strip() for name, text in parts.items()}
