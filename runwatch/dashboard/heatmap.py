"""A run's agents by time: all of them in bands, and a page of them by name."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import plotly.graph_objects as go

from runwatch import charts
from runwatch.dashboard import figures
from runwatch.dashboard.address import href, zone_in_url
from runwatch.dashboard.context import Context
from runwatch.dashboard.snapshot import Span, bucketed
from runwatch.dashboard.states import STALLED_AFTER
from runwatch.events.times import to_micros
from runwatch.store.session import Row

ROWS = 25
MOST_COLUMNS = 72
MOST_BANDS = 100
MOST_MARKS = 200
SHORTEST = timedelta(minutes=15)
ORDERS = {
    "worst": "Worst first",
    "busiest": "Busiest",
    "sent": "Sent most",
    "start": "By start",
}
_SORT_KEYS: dict[str, Callable[[Row], Any]] = {
    "worst": lambda row: (
        row["rank"],
        not row["stalled"],
        row["state"] == "ended",
        -row["total"],
    ),
    "busiest": lambda row: -row["total"],
    "sent": lambda row: -(row["bytes_out"] or 0),
    "start": lambda row: 0,
}
_SHADES = [[0, "rgba(110,140,175,0)"], [0.01, "rgba(110,140,175,0.22)"], [1, "rgb(110,140,175)"]]


@dataclass(frozen=True)
class Heatmap:
    span: Span
    left: int
    right: int
    columns: int
    # The count at which a cell is darkest. A percentile, so that one busy agent fades no other.
    darkest: int
    agents: int
    band: int
    matching: int
    rows: list[Row]
    order: str
    orders: dict[str, str]
    paging: dict[str, int]
    overview: go.Figure | None

    def place(self, moment: datetime) -> float:
        """From 0 at the left edge to 1 at the right."""
        return (to_micros(moment) - self.left) / (self.right - self.left)

    def ticks(self) -> list[datetime]:
        step = (self.span.until - self.span.since) / 4
        return [self.span.since + step * index for index in range(4)]


def heatmap_of(context: Context) -> Heatmap:
    span = bucketed(context.span.since, context.span.until, MOST_COLUMNS)
    agents = _agents(context, span, None)
    order, search = context.address.choice("order", ORDERS), context.address.text("q") or ""
    matching = [row for row in agents if search.lower() in row["agent"].lower()]
    paging = context.pagination(ROWS)
    band = -(-len(agents) // MOST_BANDS) or 1
    rows = sorted(matching, key=_SORT_KEYS[order])[paging["skip"] :][:ROWS]
    zoomed = _zoomed(span, rows)
    if zoomed != span:
        again = {row["agent"]: row for row in _agents(context, zoomed, [r["agent"] for r in rows])}
        rows = [again.get(row["agent"], row | {"buckets": [], "calls": []}) for row in rows]
    left, right = zoomed.edges
    counts = sorted(count for row in rows for count in row["calls"])
    return Heatmap(
        span=zoomed,
        left=left,
        right=right,
        columns=(right - left) // zoomed.bucket,
        darkest=counts[len(counts) * 98 // 100] if counts else 1,
        agents=len(agents),
        band=band,
        matching=len(matching),
        rows=rows,
        order=order,
        orders=ORDERS,
        paging=paging,
        overview=_overview(context, span, agents, band) if len(agents) > ROWS else None,
    )


def _agents(context: Context, span: Span, only: list[str] | None) -> list[Row]:
    active_since = context.span.until - STALLED_AFTER
    return context.query("console/agent_heat", **vars(span), only=only, active_since=active_since)


def _zoomed(span: Span, rows: list[Row]) -> Span:
    """Agents often live for a small part of a run, and would be specks on its whole width."""
    if not rows:
        return span
    marked = [mark["ts"] for row in rows for mark in row["marks"]]
    since = max(span.since, min(row["first_seen"] for row in rows))
    until = min(span.until, max([*marked, *(row["last_seen"] for row in rows)]))
    if any(row["state"] == "running" for row in rows):
        until = span.until
    since = min(since, until - SHORTEST)
    return (
        bucketed(since, until, MOST_COLUMNS)
        if until - since < (span.until - span.since) / 2
        else span
    )


def _overview(context: Context, span: Span, agents: list[Row], band: int) -> go.Figure:
    """A band shows its busiest agent, since an average would hide one that runs away."""
    (left, right), zone = span.edges, context.view.zone
    starts = range(left, right, span.bucket)
    firsts = range(0, len(agents), band)
    cells = [[0] * len(starts) for _ in firsts]
    for index, row in enumerate(agents):
        line = cells[index // band]
        for bucket, count in zip(row["buckets"], row["calls"], strict=True):
            line[bucket] = max(line[bucket], count)
    nonzero = sorted(count for line in cells for count in line if count)
    bands = {
        "type": "heatmap",
        "x": [start + span.bucket // 2 for start in starts],
        "y": [first + (band + 1) / 2 for first in firsts],
        "z": cells,
        "zmin": 0,
        "zmax": max(1, nonzero[len(nonzero) * 98 // 100] * 1.5 if nonzero else 1),
        "colorscale": _SHADES,
        "showscale": False,
        "hovertemplate": "%{x}<br>up to %{z} calls · click for these agents<extra></extra>",
        "meta": [
            context.address.changed(order="start", q=None, page=n // ROWS + 1) for n in firsts
        ],
    }
    figure = charts.over_time(
        [bands, *_marks(context, span, agents)], left, right, "agents, by start", 1, zone
    )
    axis = {"range": [len(agents) + 0.5, 0.5], "showgrid": False, "zeroline": False}
    return figure.update_layout(hovermode="closest", yaxis=axis)


def _marks(context: Context, span: Span, agents: list[Row]) -> list[charts.Trace]:
    zone, traces = context.view.zone, []
    for severity, (symbol, colour) in figures.MARKS.items():
        marks = [
            (number, row["agent"], mark)
            for number, row in enumerate(agents, start=1)
            for mark in row["marks"]
            if mark["severity"] == severity and span.since <= mark["ts"] <= span.until
        ][:MOST_MARKS]
        place = {"run": context.view.run, "tz": zone_in_url(zone)}
        traces.append(
            {
                "type": "scatter",
                "mode": "markers",
                "cliponaxis": False,
                "x": [to_micros(mark["ts"]) for _, _, mark in marks],
                "y": [number for number, _, _ in marks],
                "text": [charts.label(context.mask(agent)) for _, agent, _ in marks],
                "customdata": [href("agent", agent=a, alert=m["id"], **place) for _, a, m in marks],
                "hovertemplate": f"%{{text}}: {severity}<extra></extra>",
                "marker": {"symbol": symbol, "size": 13, "color": colour},
            }
        )
    return traces
