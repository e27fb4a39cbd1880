"""The fleet at one moment, for the page, the API and the alerts alike."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal, NamedTuple

from runwatch.fleet.messages import Alert, Heartbeat, Run, Runs

State = Literal[
    "dead", "missing", "failing", "abandoned", "stopped", "late", "troubled", "unknown", "up"
]
TONES: dict[State, str] = {
    "dead": "critical",
    "missing": "critical",  # expected, and never heard from
    "failing": "critical",  # it sends heartbeats, and records nothing
    "abandoned": "critical",  # stopped, and not restarted in time
    "stopped": "warning",
    "late": "warning",
    "troubled": "warning",
    "unknown": "unknown",
    "up": "calm",
}
WORST_FIRST = ("critical", "warning", "unknown", "calm")


@dataclass(frozen=True)
class MonitorStatus:
    name: str
    state: State
    # When a heartbeat last came that was known to be new.
    heard: datetime | None = None
    heartbeat: Heartbeat | None = None
    alerts: tuple[Alert, ...] = ()
    runs: Runs | None = None
    has_duplicate: bool = False
    is_retired: bool = False

    @property
    def is_current(self) -> bool:
        """Whether its last heartbeat is recent enough to trust."""
        return self.state in ("up", "troubled", "failing")

    @property
    def link(self) -> str | None:
        return self.heartbeat.link if self.heartbeat else None

    @property
    def tone(self) -> str:
        alarms = (severity for severity in ("critical", "warning") if self.count(severity))
        own = "critical" if self.has_duplicate else TONES[self.state]
        return min((own, *alarms), key=WORST_FIRST.index)

    def count(self, severity: str) -> int:
        """The list may be cut short, and either it or the heartbeat may come first."""
        listed = sum(alert.severity == severity for alert in self.alerts)
        return max(listed, int(getattr(self.heartbeat, severity, 0)))


class Problem(NamedTuple):
    """A problem of the fleet itself, as opposed to an alert of one of its monitors."""

    key: str
    severity: str
    title: str
    detail: str
    is_paged_there: bool = False  # by the monitor that has it


@dataclass(frozen=True)
class Overview:
    name: str  # the overview's own
    monitors: tuple[MonitorStatus, ...]
    problems: tuple[Problem, ...]
    unheard: str | None  # why the topic cannot be heard at this moment
    bad_messages: int = 0
    last_bad: str | None = None

    @property
    def others(self) -> list[MonitorStatus]:
        return [monitor for monitor in self.monitors if monitor.name != self.name]

    @cached_property
    def alerts(self) -> list[tuple[MonitorStatus, Alert]]:
        """Worst first. Each monitor's first comes before any one's second, to bury nobody."""
        ranked = sorted(
            (alert.severity != "critical", alert.state != "open", place, index)
            for index, monitor in enumerate(self.monitors)
            for place, alert in enumerate(monitor.alerts)
        )
        return [(self.monitors[i], self.monitors[i].alerts[place]) for *_, place, i in ranked]

    @cached_property
    def runs(self) -> list[tuple[MonitorStatus, Run]]:
        found = [(it, run) for it in self.monitors if it.runs for run in it.runs.runs]
        return sorted(found, key=lambda pair: _run_order(*pair))


def _run_order(monitor: MonitorStatus, run: Run) -> tuple[object, ...]:
    return run.critical == 0, run.state == "ended", monitor.is_current, run.warning == 0, run.run
