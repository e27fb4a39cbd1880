"""The fleet in one line. It is all clear only if every monitor is known to be."""

from collections.abc import Iterator
from typing import NamedTuple

from runwatch import words
from runwatch.fleet.overview import MonitorStatus, Overview

QUIET_AFTER_S = 300


class Verdict(NamedTuple):
    tone: str
    word: str
    text: str


def verdict_of(overview: Overview) -> Verdict:
    for found in _concerns(overview):
        return found
    return Verdict("calm", "ALL CLEAR", "No open alerts in the fleet, and every monitor is heard")


def _concerns(overview: Overview) -> Iterator[Verdict]:
    """Worst first."""
    for severity in ("critical", "warning"):
        yield from (Verdict(severity, severity.upper(), it) for it in _alarms(overview, severity))
        if overview.unheard:
            yield Verdict("warning", "BLIND", f"The fleet cannot be seen: {overview.unheard}")
    for monitor in overview.monitors:
        if monitor.state == "late":
            yield Verdict("warning", "LATE", f"monitor {monitor.name} has missed heartbeats")
        if monitor.state == "troubled" and monitor.heartbeat:
            yield Verdict("warning", "BLIND", f"on {monitor.name}: {monitor.heartbeat.trouble}")
    yield from _stale(overview)


def _alarms(overview: Overview, severity: str) -> Iterator[str]:
    problems = [problem for problem in overview.problems if problem.severity == severity]
    # While nothing is heard, every alert is old news.
    yield from (problem.title for problem in problems if problem.key == "unheard")
    for monitor, alert in overview.alerts:
        if alert.severity == severity and monitor.name != overview.name:
            yield f"on {monitor.name}: {alert.title}"
    yield from (problem.title for problem in problems)
    for monitor in overview.monitors:
        if count := monitor.count(severity):
            yield f"on {monitor.name}: {words.counted(count, f'{severity} alert')}"


def _stale(overview: Overview) -> Iterator[Verdict]:
    if not overview.others:
        yield Verdict("unknown", "NO DATA", "No other monitor has been heard from")
    if waiting := [it for it in overview.others if it.state == "unknown" or it.runs is None]:
        yield Verdict("unknown", "WAITING", f"Waiting to hear from {_named(waiting)}")
    going = [(monitor, run) for monitor, run in overview.runs if run.state == "running"]
    if not going:
        yield Verdict("unknown", "NO RUNS", "Every monitor is heard, and no run is going")
    for monitor, run in going:
        if run.idle_s > QUIET_AFTER_S:
            silence = f"no activity in run {run.run} for {words.span(run.idle_s)}"
            yield Verdict("warning", "SILENT", f"on {monitor.name}: {silence}")
    for monitor, run in going:
        if not (run.boundary and run.watched):
            lack = "no network event has arrived" if run.boundary else "no boundary is declared"
            yield Verdict("unknown", "NO ALERTS", f"on {monitor.name}: {lack} for {run.run}")


def _named(monitors: list[MonitorStatus]) -> str:
    return monitors[0].name + (f" and {len(monitors) - 1:,} more" if monitors[1:] else "")
