"""One rendered frame of the Live page, shared by everyone who has the same view open."""

import shlex
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jinja2

from runwatch import words
from runwatch.dashboard import figures, headline, verdict
from runwatch.dashboard.assets import FOLDER
from runwatch.dashboard.intake import take_report
from runwatch.dashboard.snapshot import Snapshot, View, take_snapshot
from runwatch.monitor.monitor import Monitor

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


class Frames:
    def __init__(self, monitor: Monitor, url: str, tokens_file: Path, *, synthetic: bool) -> None:
        self._monitor = monitor
        self._lock = threading.Lock()
        self._latest: dict[View, Frame] = {}
        environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader(FOLDER),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters.update(
            size=words.size, stamp=words.stamp, ago=words.ago, visible=words.visible,
            by_story=verdict.by_story, holder=verdict.holder,
            counted=words.counted, shortened=words.shortened, span=words.span,
        )  # fmt: skip
        facts = {
            "url": url,
            "synthetic": synthetic,
            "database": shlex.quote(str(monitor.database.path.absolute())),
            "tokens_file": shlex.quote(str(tokens_file.absolute())),
        }
        self._parts: Any = environment.get_template("live.html.jinja", globals=facts).module
        self._source_parts: Any = environment.get_template(
            "sources.html.jinja", globals=facts
        ).module
        self._sources: tuple[float, dict[str, str]] = (-SHARED_UNCHANGED_S, {})

    def sources(self) -> dict[str, str]:
        """The parts of the Sources page."""
        with self._lock:
            if time.monotonic() - self._sources[0] >= SHARED_UNCHANGED_S:
                report = take_report(self._monitor, datetime.now(UTC))
                names = ("sources", "coverage", "sensors", "gaps", "rejects")
                parts = {name: getattr(self._source_parts, name)(report) for name in names}
                parts["clock"] = self._parts.clock("", report.now)
                self._sources = time.monotonic(), {k: str(v).strip() for k, v in parts.items()}
            return self._sources[1]

    def frame(self, view: View) -> Frame:
        with self._lock:
            now, committed = time.monotonic(), self._monitor.writer.judged
            self._latest = {
                each: frame
                for each, frame in self._latest.items()
                if now - frame.made
                < (SHARED_UNCHANGED_S if frame.committed == committed else SHARED_S)
            }
            if view not in self._latest:
                snapshot = take_snapshot(self._monitor, view, datetime.now(UTC))
                self._latest[view] = self._render(snapshot, now, committed)
            return self._latest[view]

    def _render(self, snapshot: Snapshot, made: float, committed: int) -> Frame:
        parts, banner = self._parts, verdict.banner(snapshot)
        alarm = {
            "banner": parts.banner(banner),
            "trust": parts.trust(verdict.source_chips(snapshot), verdict.boundary_chip(snapshot)),
            "evidence": parts.evidence(snapshot),
        }
        panels = {
            "clock": parts.clock(verdict.progress(snapshot), snapshot.now),
            "tiles": parts.tiles(headline.tiles(snapshot)),
            "welcome": parts.welcome(snapshot),
            "egress-note": parts.egress_note(snapshot),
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
        return Frame(
            made=made,
            committed=committed,
            runs=[run["run"] for run in snapshot.runs],
            as_of=words.stamp(snapshot.now),
            title="runwatch" if banner.tone == "calm" else f"{banner.word} · runwatch",
            alarm={name: str(text).strip() for name, text in alarm.items()},
            panels={name: str(text).strip() for name, text in panels.items()},
            figures=drawn,
        )
