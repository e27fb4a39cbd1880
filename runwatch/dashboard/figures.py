"""Pure functions from a snapshot to Plotly figures.

The colours work on light and dark alike, and the page's stylesheet colours the text, so one
figure serves every viewer.
"""

import html
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import plotly.graph_objects as go

from runwatch import words
from runwatch.dashboard.snapshot import Snapshot, Span
from runwatch.events.times import MINUTE, to_datetime, to_micros
from runwatch.store.session import Row

Trace = dict[str, Any]

CALM = ("#56718f", "#9db0c4", "#5f8d8a", "#b3aa98")
REST = "#7c828a"
RED = ("#e5383b", "#ff8a80", "#a4161a")
AMBER = "#e09b1a"
GRID = "rgba(128,138,150,0.2)"
LABEL_CHARS = 26


class Key(NamedTuple):
    name: str
    shape: str
    colour: str | None


def egress_figure(snapshot: Snapshot) -> go.Figure:
    rows, span = snapshot.egress, snapshot.span
    measure = "bytes_out" if any(row["sized"] for row in rows) or not rows else "connections"
    peak = _peak(rows, measure, span)
    scale, unit = _byte_unit(peak) if measure == "bytes_out" else (1, "connections")
    traces = _bars([row for row in rows if not row["forbidden"]], measure, span, scale)
    for index, trace in enumerate(_bars([r for r in rows if r["forbidden"]], measure, span, scale)):
        pattern = {"shape": "x", "fgcolor": "rgba(0,0,0,0.45)", "size": 7, "fillmode": "overlay"}
        trace["marker"] = {"color": RED[index % len(RED)], "pattern": pattern}
        trace["name"] = f"{trace['name']} (forbidden)"
        traces.append(trace)
    traces += [*_blind_spells(snapshot), *_alert_marks(snapshot)]
    return _figure(traces, span, f"{unit} / min", peak / scale)


def actions_figure(snapshot: Snapshot) -> go.Figure:
    rows, span = snapshot.actions, snapshot.span
    traces = [*_bars(rows, "calls", span, 1), *_usual_band(snapshot)]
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
    return _figure([*traces, *_blind_spells(snapshot)], span, "actions / min", peak)


def legend(figure: dict[str, Any]) -> list[Key]:
    """Plotly's own legend sets its entries in equal columns, and squeezes the chart."""
    keys = []
    for trace in figure["data"]:
        marker = trace.get("marker", {})
        shape = trace.get("meta") or ("forbidden" if "pattern" in marker else "bar")
        keys.append(Key(html.unescape(trace["name"]), shape, marker.get("color")))
    return sorted(keys, key=lambda key: key.shape != "forbidden")


def _figure(traces: list[Trace], span: Span, unit: str, peak: float) -> go.Figure:
    right = (to_micros(span.until) // span.bucket + 1) * span.bucket
    layout = {
        "template": {},
        "barmode": "stack",
        "bargap": 0.12,
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "margin": {"l": 72, "r": 22, "t": 10, "b": 30},
        "font": {"family": '"Source Sans", sans-serif', "size": 15},
        "showlegend": False,
        "hovermode": "x unified",
        "hoverlabel": {"namelength": -1},
        "xaxis": {
            "type": "date",
            "range": [_time(to_micros(span.since)), _time(right)],
            "tickformat": "%H:%M"
            if right - to_micros(span.since) <= 720 * MINUTE
            else "%d %b %H:%M",
            "hoverformat": "%Y-%m-%d %H:%M UTC",
            "nticks": 9,
            "showgrid": False,
            "ticks": "outside",
            "tickcolor": GRID,
        },
        "yaxis": {
            "title": {"text": unit},
            "range": [0, (peak or 1) * 1.16],
            "nticks": 6,
            "gridcolor": GRID,
            "zerolinecolor": GRID,
            "fixedrange": True,
        },
        # Marks and hatching are placed by height, whatever the data's scale.
        "yaxis2": {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
    }
    # Validating costs more than all of the page's queries. The tests validate instead.
    return go.Figure({"data": traces, "layout": layout}, _validate=False)


def _bars(rows: Sequence[Row], measure: str, span: Span, scale: float) -> list[Trace]:
    series: defaultdict[str | None, list[Row]] = defaultdict(list)
    for row in rows:
        series[row["name"]].append(row)
    return [
        {
            "type": "bar",
            "name": "others" if name is None else _label(name),
            "x": [_middle(row["bucket"], span) for row in own],
            "y": [round(row[measure] / scale / _minutes(row["bucket"], span), 3) for row in own],
            "width": span.bucket / 1000 * 0.88,
            "marker": {"color": REST if name is None else CALM[index % len(CALM)]},
        }
        for index, (name, own) in enumerate(series.items())
    ]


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
            "x": [_time((since + until) // 2) for since, until in merged],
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
    for severity, symbol, colour in (
        ("warning", "triangle-up", AMBER),
        ("critical", "diamond", RED[0]),
    ):
        alerts = [
            alert
            for alert in snapshot.alerts
            if alert["severity"] == severity
            and alert["rule"] != "blind"
            and alert["detected_ts"] >= snapshot.span.since
        ]
        if alerts:
            traces.append(
                {
                    "type": "scatter",
                    "name": f"{severity} alert",
                    "meta": severity,
                    "mode": "markers",
                    "yaxis": "y2",
                    "cliponaxis": False,
                    "x": [_time(to_micros(min(a["detected_ts"], snapshot.now))) for a in alerts],
                    "y": [0.95] * len(alerts),
                    "text": [_label(alert["title"], 90) for alert in alerts],
                    "hovertemplate": "%{text}<extra></extra>",
                    "marker": {"symbol": symbol, "size": 15, "color": colour},
                }
            )
    return traces


def _label(text: str, length: int = LABEL_CHARS) -> str:
    """Plotly reads tags in a label, and would turn an agent's <a href> into a link."""
    return html.escape(words.shortened(words.visible(text), length), quote=False)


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


def _byte_unit(peak: float) -> tuple[float, str]:
    units = ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"))
    return next(((scale, unit) for scale, unit in units if peak >= scale), (1, "bytes"))


def _middle(bucket: int, span: Span) -> str:
    return _time(bucket + span.bucket // 2)


def _time(micros: int) -> str:
    # Without a zone, Plotly shows a time as written, whatever the browser's own zone is.
    return to_datetime(micros).isoformat(timespec="seconds")[:19]
