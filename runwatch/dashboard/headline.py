"""The five headline figures."""

from dataclasses import dataclass
from statistics import fmean, median

from runwatch import words
from runwatch.dashboard.snapshot import STALLED_AFTER, Snapshot
from runwatch.events.times import MINUTE, to_micros

# With less history than this, there is no usual yet.
HISTORY_MINUTES = 10
# Where the median minute says little, as with bursty traffic, colour would cry wolf.
UNUSUAL_OVER_BUSIEST = 3


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    unit: str = ""
    remark: str = ""
    tone: str = "calm"


def tiles(snapshot: Snapshot) -> list[Tile]:
    totals, rows = snapshot.totals, snapshot.destinations
    window = "so far" if snapshot.view.window == "ALL" else f"in {snapshot.view.window}"
    window = "in the range" if snapshot.view.is_range else window
    if snapshot.last_event is None:
        labels = ("egress", "new destinations", "actions", "agents", "denied or failed")
        return [Tile(label, "–", remark="no data", tone="unknown") for label in labels]
    breaches = sum(
        r["outcome"] == "breach" and r["first_seen"] >= snapshot.span.since for r in rows
    )
    stalled = f"{totals['stalled']:,} stalled for over {words.span(STALLED_AFTER.total_seconds())}"
    return [
        _egress(snapshot),
        Tile(
            "new destinations",
            f"{rows[0]['new'] if rows else 0:,}",
            window,
            "a forbidden one was reached"
            if breaches
            else f"{rows[0]['total'] if rows else 0:,} in all",
            "critical" if breaches else "calm",
        ),
        _rate_tile(snapshot, "actions", "calls"),
        Tile(
            "agents",
            f"{totals['active']:,}",
            "active now" if snapshot.view.until else "active",
            stalled if totals["stalled"] else "none stalled",
        ),
        Tile(
            "denied or failed",
            f"{totals['attempts']:,}",
            window,
            f"to {words.counted(totals['attempted'], 'destination')}" if totals["attempts"] else "",
        ),
    ]


def _egress(snapshot: Snapshot) -> Tile:
    if not snapshot.totals["sees_traffic"]:
        return Tile("egress", "–", remark="no network event yet", tone="unknown")
    connected = any(row["connections"] for row in snapshot.pace)
    if connected and not any(row["sized"] for row in snapshot.pace):
        count = f"{_last_minute(snapshot, 'connections'):,}"
        return Tile("egress", count, "connections / min", "no sensor reports bytes sent", "unknown")
    return _rate_tile(snapshot, "egress", "bytes_out")


def _rate_tile(snapshot: Snapshot, label: str, measure: str) -> Tile:
    spell = words.size if measure == "bytes_out" else _counted_rate
    rate, before = _last_minute(snapshot, measure), _minutes_before(snapshot, measure)
    if measure == "calls":
        before = before[-60:]  # as the chart's band: the pace follows the number of agents
    value, _, unit = spell(rate).partition(" ")
    remark, tone = "no usual rate yet", "calm"
    if len(before) >= HISTORY_MINUTES and (usual := median(before) or fmean(before)):
        remark = f"usual {spell(usual)}"
        busy = sorted(before)[len(before) * 95 // 100]
        if rate > UNUSUAL_OVER_BUSIEST * max(busy, usual):
            remark, tone = f"×{rate / usual:,.0f} the usual {spell(usual)}", "warning"
    when = " at its end" if snapshot.view.until else ""
    return Tile(label, value, f"{unit} / min{when}".strip(), remark, tone)


def _last_minute(snapshot: Snapshot, measure: str) -> int:
    """The last whole minute, or the one under way once it has overtaken that."""
    current = to_micros(snapshot.span.until) // MINUTE * MINUTE
    return max(
        (row[measure] for row in snapshot.pace if row["minute"] >= current - MINUTE), default=0
    )


def _minutes_before(snapshot: Snapshot, measure: str) -> list[int]:
    if not snapshot.pace:
        return []
    by_minute = {row["minute"]: row[measure] for row in snapshot.pace}
    last = to_micros(snapshot.span.until) - 2 * MINUTE
    return [by_minute.get(minute, 0) for minute in range(min(by_minute), last, MINUTE)]


def _counted_rate(rate: float) -> str:
    return f"{rate:.1g}" if rate < 1 else f"{rate:,.0f}"
