"""The Plotly traces and figures that several pages and panels share."""

import html
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import plotly.graph_objects as go

from runwatch import charts
from runwatch.charts import AMBER, CALM, OTHERS, RED, Trace
from runwatch.dashboard.address import View
from runwatch.dashboard.snapshot import Snapshot, Span
from runwatch.events.times import MINUTE, SECOND, to_micros
from runwatch.store.session import Row

MARKS = {"warning": ("triangle-up", AMBER), "critical": ("diamond", RED[0])}
# From a series' name, or None for all the rest, to its label and its link.
Series = Callable[[str | None], tuple[str, str]]


class LegendEntry(NamedTuple):
    name: str
    shape: str
    colour: str | None


def legend(figure: go.Figure) -> list[LegendEntry]:
    """Plotly's own legend sets its entries in equal columns, and squeezes the chart."""
    keys = []
    for trace in figure.to_plotly_json()["data"]:
        marker = trace.get("marker", {})
        bar = "forbidden" if "pattern" in marker else "bar"
        shape = trace["meta"] if isinstance(trace["meta"], str) else bar
        keys.append(LegendEntry(html.unescape(trace["name"]), shape, marker.get("color")))
    return sorted(keys, key=lambda key: key.shape != "forbidden")


def bars(
    rows: Sequence[Row], measure: str, span: Span, scale: float, series: Series
) -> list[Trace]:
    """A rate a minute for each `name`. A click on a bar leads to its series, in its own time."""
    by_name: defaultdict[str | None, list[Row]] = defaultdict(list)
    for row in rows:
        by_name[row["name"]].append(row)
    return [
        {
            "type": "bar",
            "name": charts.label(series(name)[0]),
            "x": [span.middle(row["bucket"]) for row in own],
            "y": [round(row[measure] / scale / _minutes(row["bucket"], span), 3) for row in own],
            "width": span.bucket / 1000 * 0.88,
            "marker": {"color": OTHERS if name is None else CALM[index % len(CALM)]},
            "meta": {"href": series(name)[1], "seconds": span.bucket // SECOND},
            "customdata": [row["bucket"] // SECOND for row in own],
        }
        for index, (name, own) in enumerate(by_name.items())
    ]


def egress(
    rows: Sequence[Row],
    span: Span,
    view: View,
    mask: Callable[[str], str],
    overlays: Sequence[Trace] = (),
) -> go.Figure:
    """Bytes sent by destination, or connections where no sensor counts bytes."""

    def series(name: str | None) -> tuple[str, str]:
        if name is None:
            return "others", view.link("explore", kind="outside")
        return mask(name), view.link("destination", destination=name)

    measure = "bytes_out" if any(row["sized"] for row in rows) or not rows else "connections"
    peak = max(rates(rows, measure, span).values(), default=0)
    scale, unit = charts.byte_unit(peak) if measure == "bytes_out" else (1, "connections")
    traces, forbidden = (
        bars([r for r in rows if r["forbidden"] == red], measure, span, scale, series)
        for red in (False, True)
    )
    for index, trace in enumerate(forbidden):
        pattern = {"shape": "x", "fgcolor": "rgba(0,0,0,0.45)", "size": 7, "fillmode": "overlay"}
        trace["marker"] = {"color": RED[index % len(RED)], "pattern": pattern}
        trace["name"] = f"{trace['name']} (forbidden)"
    traces = [*traces, *forbidden, *overlays]
    return charts.over_time(traces, *span.edges, f"{unit} / min", peak / scale, view.zone)


def blind_periods(snapshot: Snapshot) -> list[Trace]:
    merged: list[list[int]] = []
    periods = ((to_micros(row["since"]), to_micros(row["until"])) for row in snapshot.blind_periods)
    for since, until in sorted(periods):
        if merged and since <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], until)
        else:
            merged.append([since, until])
    if not merged:
        return []
    pattern = {
        "shape": "/",
        "fgcolor": AMBER,
        "bgcolor": "rgba(0,0,0,0)",
        "size": 9,
        "solidity": 0.18,
    }
    return [
        {
            "type": "bar",
            "name": "blind",
            "meta": "blind",
            "yaxis": "y2",
            "x": [(since + until) // 2 for since, until in merged],
            "y": [1] * len(merged),
            "width": [
                max(until - since, snapshot.span.bucket / 2) / 1000 for since, until in merged
            ],
            "marker": {"color": "rgba(0,0,0,0)", "pattern": pattern},
            "hoverinfo": "skip",
        }
    ]


def rates(rows: Sequence[Row], measure: str, span: Span) -> dict[int, float]:
    """The total a minute in each bucket, oldest first."""
    totals: defaultdict[int, float] = defaultdict(float)
    for row in rows:
        totals[row["bucket"]] += row[measure]
    return {bucket: total / _minutes(bucket, span) for bucket, total in sorted(totals.items())}


def _minutes(bucket: int, span: Span) -> float:
    """The last bucket counts for as long as it has run, but for at least a minute."""
    return max(MINUTE, min(span.bucket, to_micros(span.until) - bucket)) / MINUTE
