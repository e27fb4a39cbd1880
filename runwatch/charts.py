"""What all charts have in common, on the pages and in the handover.

The colours work on light and dark alike, and a stylesheet colours the text, so one figure serves
every viewer.
"""

import html
from datetime import UTC, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any

import plotly.graph_objects as go

from runwatch import words
from runwatch.events.times import MINUTE, to_datetime

Trace = dict[str, Any]

CALM = ("#56718f", "#9db0c4", "#5f8d8a", "#b3aa98")
OTHERS = "#7c828a"
RED = ("#e5383b", "#ff8a80", "#a4161a")
AMBER = "#e09b1a"
GRID = "rgba(128,138,150,0.2)"
LABEL_CHARS = 26


def over_time(
    traces: list[Trace], left: int, right: int, unit: str, peak: float, zone: tzinfo = UTC
) -> go.Figure:
    """`left`, `right` and each "x" are in microseconds. On "y2", a height is from 0 to 1."""
    clock = _fixed_offset(zone, left, right)
    traces = [{**trace, "x": [_axis_time(x, clock) for x in trace["x"]]} for trace in traces]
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
        "xaxis": _time_axis(left, right, clock, is_named=clock != zone),
        "yaxis": {
            "title": {"text": unit},
            "range": [0, (peak or 1) * 1.16],
            "nticks": 6,
            "gridcolor": GRID,
            "zerolinecolor": GRID,
            "fixedrange": True,
        },
        "yaxis2": {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
    }
    # Validating costs more than all of the page's queries. The tests validate instead.
    return go.Figure({"data": traces, "layout": layout}, _validate=False)


def _fixed_offset(zone: tzinfo, left: int, right: int) -> tzinfo:
    """If the clocks change in the range, use the later offset, so that no hour repeats."""
    last = to_datetime(right).astimezone(zone)
    moments = (to_datetime(left + (right - left) * n // 12).astimezone(zone) for n in range(12))
    if all(moment.utcoffset() == last.utcoffset() for moment in moments):
        return zone
    return timezone(last.utcoffset() or timedelta(), last.tzname() or "")


def _time_axis(left: int, right: int, zone: tzinfo, *, is_named: bool) -> dict[str, Any]:
    ticks = "%H:%M" if right - left <= 720 * MINUTE else "%d %b %H:%M"
    return {
        "type": "date",
        "range": [_axis_time(left, zone), _axis_time(right, zone)],
        "tickformat": f"{ticks} {zone}" if is_named else ticks,
        "hoverformat": f"%Y-%m-%d %H:%M {zone}",
        "nticks": 9,
        "showgrid": False,
        "ticks": "outside",
        "tickcolor": GRID,
    }


@lru_cache(maxsize=4_096)
def _axis_time(micros: int, zone: tzinfo) -> str:
    # Without a zone, Plotly shows a time as written, whatever the browser's own zone is.
    return to_datetime(micros).astimezone(zone).isoformat(timespec="seconds")[:19]


def label(text: str, length: int = LABEL_CHARS) -> str:
    """Plotly reads tags in a label, and would turn an agent's <a href> into a link."""
    return html.escape(words.shortened(words.visible(text), length), quote=False)


def byte_unit(peak: float) -> tuple[float, str]:
    units = ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"))
    return next(((scale, unit) for scale, unit in units if peak >= scale), (1, "bytes"))
