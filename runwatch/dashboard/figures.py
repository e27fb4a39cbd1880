"""Pure functions from a snapshot to Plotly figures."""

import html
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import plotly.graph_objects as go

from runwatch import charts
from runwatch.charts import AMBER as AMBER
from runwatch.charts import CALM as CALM
from runwatch.charts import GRID as GRID  # only for callers
from runwatch.charts import LABEL_CHARS as LABEL_CHARS  # only for callers
from runwatch.charts import RED as RED
from runwatch.charts import REST as REST
from runwatch.charts import Trace as Trace
from runwatch.dashboard.address import href, zone_in_url
from runwatch.dashboard.snapshot import Snapshot, Span, View
from runwatch.events.times import MINUTE, SECOND, to_micros
from runwatch.store.session import Row

MARKS = {"warning": ("triangle-up", AMBER), "critical": ("diamond", RED[0])}
# From a series' name, or None for all the rest, to its label and its link.
Series = Callable[[str | None], tuple[str, str]]


class Key(NamedTuple):
    name: str
    shape: str
    colour: str | None


def egress_figure(snapshot: Snapshot) -> go.Figure:
    traces, unit, peak = egress_bars(snapshot.egress, snapshot.span, snapshot.view, snapshot.mask)
    traces += [*_blind_spells(snapshot), *_alert_marks(snapshot)]
    return _figure(traces, snapshot, unit, peak)


def actions_figure(snapshot: Snapshot) -> go.Figure:
    def series(tool: str | None) -> tuple[str, str]:
        label = "others" if tool is None else snapshot.mask(tool)
        return label, _link(snapshot.view, "explore", kind="action", tool=tool)

    rows, span = snapshot.actions, snapshot.span
    traces = [*bars(rows, "calls", span, 1, series), *_usual_band(snapshot)]
    errors = _summed(rows, "errors")
    if any(errors.values()):
        traces.append(
            {
                "type": "scatter",
                "name": "errors",
                "meta": "errors",
                "mode": "lines",
                "x": [_middle(bucket, span) for bucket in errors],
                "y": [round(count / _minutes(bucket, span), 2) for bucket, count in errors.items()],
                "line": {"color": REST, "width": 2, "dash": "dot"},
            }
        )
    peak = max([_peak(rows, "calls", span), *(row["high"] for row in snapshot.usual_actions)])
    return _figure([*traces, *_blind_spells(snapshot)], snapshot, "actions / min", peak)


def legend(figure: dict[str, Any]) -> list[Key]:
    """Plotly's own legend sets its entries in equal columns, and squeezes the chart."""
    keys = []
    for trace in figure["data"]:
        marker = trace.get("marker", {})
        bar = "forbidden" if "pattern" in marker else "bar"
        shape = trace["meta"] if isinstance(trace["meta"], str) else bar
        keys.append(Key(html.unescape(trace["name"]), shape, marker.get("color")))
    return sorted(keys, key=lambda key: key.shape != "forbidden")


def _figure(traces: list[Trace], snapshot: Snapshot, unit: str, peak: float) -> go.Figure:
    span = snapshot.span
    return charts.over_time(traces, *edges(span), unit, peak, snapshot.view.zone)


def edges(span: Span) -> tuple[int, int]:
    return to_micros(span.since), (to_micros(span.until) // span.bucket + 1) * span.bucket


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
            "x": [_middle(row["bucket"], span) for row in own],
            "y": [round(row[measure] / scale / _minutes(row["bucket"], span), 3) for row in own],
            "width": span.bucket / 1000 * 0.88,
            "marker": {"color": REST if name is None else CALM[index % len(CALM)]},
            "meta": {"href": series(name)[1], "seconds": span.bucket // SECOND},
            "customdata": [row["bucket"] // SECOND for row in own],
        }
        for index, (name, own) in enumerate(by_name.items())
    ]


def egress_bars(
    rows: Sequence[Row], span: Span, view: View, mask: Callable[[str], str]
) -> tuple[list[Trace], str, float]:
    """With their unit, and the height of the tallest stack."""

    def series(name: str | None) -> tuple[str, str]:
        if name is None:
            return "others", _link(view, "explore", kind="outside")
        return mask(name), _link(view, "destination", destination=name)

    measure = "bytes_out" if any(row["sized"] for row in rows) or not rows else "connections"
    peak = _peak(rows, measure, span)
    scale, unit = charts.byte_unit(peak) if measure == "bytes_out" else (1, "connections")
    traces, forbidden = (
        bars([r for r in rows if r["forbidden"] == red], measure, span, scale, series)
        for red in (False, True)
    )
    for index, trace in enumerate(forbidden):
        pattern = {"shape": "x", "fgcolor": "rgba(0,0,0,0.45)", "size": 7, "fillmode": "overlay"}
        trace["marker"] = {"color": RED[index % len(RED)], "pattern": pattern}
        trace["name"] = f"{trace['name']} (forbidden)"
    return [*traces, *forbidden], f"{unit} / min", peak / scale


def _link(view: View, page: str, **query: object) -> str:
    return href(page, **query, run=view.run, tz=zone_in_url(view.zone))


def _usual_band(snapshot: Snapshot) -> list[Trace]:
    rows = snapshot.usual_actions
    if not rows:
        return []
    outline = [(row, "high") for row in rows] + [(row, "low") for row in reversed(rows)]
    return [
        {
            "type": "scatter",
            "name": "usual",
            "meta": "usual",
            "mode": "lines",
            "x": [_middle(row["bucket"], snapshot.span) for row, _ in outline],
            "y": [round(row[edge], 2) for row, edge in outline],
            "fill": "toself",
            "fillcolor": "rgba(140,150,162,0.16)",
            "line": {"color": "rgba(140,150,162,0.75)", "width": 1},
            "hoverinfo": "skip",
        }
    ]


def _blind_spells(snapshot: Snapshot) -> list[Trace]:
    merged: list[list[int]] = []
    spells = ((to_micros(row["since"]), to_micros(row["until"])) for row in snapshot.blind_spells)
    for since, until in sorted(spells):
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


def _alert_marks(snapshot: Snapshot) -> list[Trace]:
    traces = []
    for severity, (symbol, colour) in MARKS.items():
        alerts = [
            alert
            for alert in snapshot.alerts
            if alert["severity"] == severity
            and alert["rule"] != "blind"
            and snapshot.span.since <= min(alert["detected_ts"], snapshot.now)
            and not (snapshot.view.until and alert["detected_ts"] > snapshot.view.until)
        ]
        moments = [min(alert["detected_ts"], snapshot.now) for alert in alerts]
        if alerts:
            traces.append(
                {
                    "type": "scatter",
                    "name": f"{severity} alert",
                    "meta": severity,
                    "mode": "markers",
                    "yaxis": "y2",
                    "cliponaxis": False,
                    "x": list(map(to_micros, moments)),
                    "customdata": [_link(snapshot.view, "alerts", alert=a["id"]) for a in alerts],
                    "y": [0.95] * len(alerts),
                    "text": [charts.label(snapshot.mask(alert["title"]), 90) for alert in alerts],
                    "hovertemplate": "%{text}<extra></extra>",
                    "marker": {"symbol": symbol, "size": 15, "color": colour},
                }
            )
    return traces


def _summed(rows: Sequence[Row], measure: str) -> dict[int, float]:
    totals: defaultdict[int, float] = defaultdict(float)
    for row in rows:
        totals[row["bucket"]] += row[measure]
    return dict(sorted(totals.items()))


def _peak(rows: Sequence[Row], measure: str, span: Span) -> float:
    totals = _summed(rows, measure)
    return max((total / _minutes(bucket, span) for bucket, total in totals.items()), default=0)


def _minutes(bucket: int, span: Span) -> float:
    """The last bucket is only as long as it has run, but a few seconds are not made a rate."""
    return max(MINUTE, min(span.bucket, to_micros(span.until) - bucket)) / MINUTE


def _middle(bucket: int, span: Span) -> int:
    return bucket + span.bucket // 2
