"""Every monitor, alert and run of the fleet. It does not read the database."""

from collections import Counter

from runwatch import words
from runwatch.dashboard.context import Content, Context, Page, notice
from runwatch.dashboard.panels.tiles import Tile
from runwatch.fleet.overview import TONES, WORST_FIRST, Overview
from runwatch.fleet.summary import QUIET_AFTER_S, verdict_of

MOST_ALERTS = 100
MOST_RUNS = 200


def read(context: Context) -> Content:
    overview = context.fleet()
    if overview is None:
        return notice("This monitor shows no fleet. Set overview = true under [fleet].")
    return Content(
        "pages/fleet",
        {
            "fleet": overview,
            "tiles": _tiles(overview),
            "tones": TONES,
            "alerts": overview.alerts[:MOST_ALERTS],
            "all_alerts": _count(overview, "critical") + _count(overview, "warning"),
            "runs": overview.runs[:MOST_RUNS],
            "all_runs": sum(it.runs.total for it in overview.monitors if it.runs),
            "monitors_per_run": Counter(run.run for _, run in overview.runs),
            "quiet_after_s": QUIET_AFTER_S,
        },
    )


def _count(overview: Overview, severity: str) -> int:
    return sum(monitor.count(severity) for monitor in overview.monitors)


def _tiles(overview: Overview) -> list[Tile]:
    verdict = verdict_of(overview)
    states = Counter(monitor.state for monitor in overview.monitors)
    up = states.pop("up", 0)
    critical, warning = _count(overview, "critical"), _count(overview, "warning")
    return [
        Tile("the fleet", verdict.word, remark=verdict.text, tone=verdict.tone),
        Tile(
            "monitors",
            f"{up:,}",
            f"of {len(overview.monitors):,} {'known to be up' if 'unknown' in states else 'up'}",
            ", ".join(f"{count:,} {state}" for state, count in states.items()),
            min((TONES[state] for state in states), key=WORST_FIRST.index, default="calm"),
        ),
        Tile(
            "open alerts",
            f"{critical:,}",
            "critical",
            f"and {warning:,} warning",
            "critical" if critical else "warning" if warning else "calm",
        ),
        *_work(overview),
    ]


def _work(overview: Overview) -> list[Tile]:
    """Counts only the monitors that are reporting, since a dead one's numbers are out of date."""
    heartbeats = [it.heartbeat for it in overview.monitors if it.heartbeat and it.is_current]
    if not heartbeats:
        return [
            Tile(label, "–", remark="no data", tone="unknown") for label in ("intake", "agents")
        ]
    rate, slowest = (
        sum(it.events_per_s or 0 for it in heartbeats),
        max(heartbeats, key=lambda it: it.lag_s),
    )
    lag = f"worst lag {words.span(slowest.lag_s)}, on {slowest.monitor}"
    running = {run.run for it, run in overview.runs if run.state == "running" and it.is_current}
    agents = sum(it.agents for it in heartbeats)
    return [
        Tile("intake", f"{rate:,.0f}", "events / s", lag if slowest.lag_s >= 1 else "no lag"),
        Tile("agents", f"{agents:,}", "active", f"in {words.counted(len(running), 'run')}"),
    ]


PAGE = Page("Fleet", read, by_run=False, by_time=False)
