"""The chart of tool calls a minute, by tool."""

from runwatch import charts
from runwatch.dashboard import figures
from runwatch.dashboard.context import Content, Context, Panel
from runwatch.dashboard.snapshot import Span
from runwatch.events.times import MINUTE
from runwatch.store.session import Row


def read(context: Context) -> Content:
    def series(tool: str | None) -> tuple[str, str]:
        label = "others" if tool is None else context.mask(tool)
        return label, context.view.link("explore", kind="action", tool=tool)

    span, rows = context.span, context.query_span("panels/actions")
    usual = context.query_span("panels/usual_actions", history=max(12, 60 * MINUTE // span.bucket))
    traces = [
        *figures.bars(rows, "calls", span, 1, series),
        *_usual_band(usual, span),
        *_errors(rows, span),
        *figures.blind_periods(context.snapshot),
    ]
    peak = max([0, *figures.rates(rows, "calls", span).values(), *(row["high"] for row in usual)])
    figure = charts.over_time(traces, *span.edges, "actions / min", peak, context.view.zone)
    values = {"snapshot": context.snapshot, "rows": rows, "legend": figures.legend(figure)}
    return Content("panels/actions", values, {"actions": figure})


def _errors(rows: list[Row], span: Span) -> list[charts.Trace]:
    errors = figures.rates(rows, "errors", span)
    if not any(errors.values()):
        return []
    return [
        {
            "type": "scatter",
            "name": "errors",
            "meta": "errors",
            "mode": "lines",
            "x": list(map(span.middle, errors)),
            "y": [round(rate, 2) for rate in errors.values()],
            "line": {"color": charts.OTHERS, "width": 2, "dash": "dot"},
        }
    ]


def _usual_band(rows: list[Row], span: Span) -> list[charts.Trace]:
    if not rows:
        return []
    outline = [(row, "high") for row in rows] + [(row, "low") for row in reversed(rows)]
    return [
        {
            "type": "scatter",
            "name": "usual",
            "meta": "usual",
            "mode": "lines",
            "x": [span.middle(row["bucket"]) for row, _ in outline],
            "y": [round(row[edge], 2) for row, edge in outline],
            "fill": "toself",
            "fillcolor": "rgba(140,150,162,0.16)",
            "line": {"color": "rgba(140,150,162,0.75)", "width": 1},
            "hoverinfo": "skip",
        }
    ]


PANEL = Panel(read, grid_position=3)
