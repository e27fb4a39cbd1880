"""The chart of bytes sent outside, by destination."""

from runwatch import charts
from runwatch.alerts.rules import BLIND_RULE
from runwatch.dashboard import figures
from runwatch.dashboard.context import Content, Context, Panel
from runwatch.dashboard.snapshot import Snapshot
from runwatch.events.times import to_micros


def read(context: Context) -> Content:
    snapshot, rows = context.snapshot, context.query_span("panels/egress")
    overlays = [*figures.blind_periods(snapshot), *_alert_marks(snapshot)]
    figure = figures.egress(rows, context.span, context.view, context.mask, overlays)
    values = {
        "snapshot": snapshot,
        "rows": rows,
        "legend": figures.legend(figure),
        "unattributed": context.query_span("panels/unattributed")[0]["connections"],
    }
    return Content("panels/egress", values, {"egress": figure})


def _alert_marks(snapshot: Snapshot) -> list[charts.Trace]:
    traces = []
    for severity, (symbol, colour) in figures.MARKS.items():
        alerts = [
            alert
            for alert in snapshot.alerts
            if alert["severity"] == severity
            and alert["rule"] != BLIND_RULE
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
                    "customdata": [snapshot.view.link("alerts", alert=a["id"]) for a in alerts],
                    "y": [0.95] * len(alerts),
                    "text": [charts.label(snapshot.mask(alert["title"]), 90) for alert in alerts],
                    "hovertemplate": "%{text}<extra></extra>",
                    "marker": {"symbol": symbol, "size": 15, "color": colour},
                }
            )
    return traces


PANEL = Panel(read, grid_position=1)
