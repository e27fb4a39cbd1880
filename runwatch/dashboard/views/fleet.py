"""Every monitor, alert and run of the fleet. It reads the overview's picture, not the database."""

from collections import Counter

from runwatch import words
from runwatch.dashboard.headline import Tile
from runwatch.dashboard.views.look import Content, Look, missing
from runwatch.fleet.overview import TONES, WORST_FIRST, Overview
from runwatch.fleet.summary import QUIET_AFTER_S, verdict_of

MOST_ALERTS = 100
MOST_RUNS = 200


def content(look: Look) -> Content:
    picture = look.fleet()
    if picture is None:
        return missing("This monitor shows no fleet. Set overview = true under [fleet].")
    return Content(
        "fleet",
        {
            "fleet": picture,
            "tiles": _tiles(picture),
            "tones": TONES,
            "alerts": picture.alerts[:MOST_ALERTS],
            "all_alerts": _count(picture, "critical") + _count(picture, "warning"),
            "runs": picture.runs[:MOST_RUNS],
            "all_runs": sum(it.runs.total for it in picture.monitors if it.runs),
            "homes": Counter(run.run for _, run in picture.runs),
            "quiet_after_s": QUIET_AFTER_S,
        },
    )


def _count(picture: Overview, severity: str) -> int:
    return sum(monitor.count(severity) for monitor in picture.monitors)


def _tiles(picture: Overview) -> list[Tile]:
    verdict = verdict_of(picture)
    states = Counter(monitor.state for monitor in picture.monitors)
    up = states.pop("up", 0)
    critical, warning = _count(picture, "critical"), _count(picture, "warning")
    return [
        Tile("the fleet", verdict.word, remark=verdict.text, tone=verdict.tone),
        Tile(
            "monitors",
            f"{up:,}",
            f"of {len(picture.monitors):,} {'known to be up' if 'unknown' in states else 'up'}",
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
        *_work(picture),
    ]


def _work(picture: Overview) -> list[Tile]:
    """Only of the monitors that are heard: a dead one's last figures are not the present."""
    beats = [it.heartbeat for it in picture.monitors if it.heartbeat and it.is_current]
    if not beats:
        return [
            Tile(label, "–", remark="no data", tone="unknown") for label in ("intake", "agents")
        ]
    rate, slowest = sum(it.events_per_s or 0 for it in beats), max(beats, key=lambda it: it.lag_s)
    lag = f"worst lag {words.span(slowest.lag_s)}, on {slowest.monitor}"
    going = {run.run for it, run in picture.runs if run.state == "running" and it.is_current}
    agents = sum(it.agents for it in beats)
    return [
        Tile("intake", f"{rate:,.0f}", "events / s", lag if slowest.lag_s >= 1 else "no lag"),
        Tile("agents", f"{agents:,}", "active", f"in {words.counted(len(going), 'run')}"),
    ]
