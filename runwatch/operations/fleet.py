"""What this monitor knows of the fleet."""

from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import asdict

from runwatch.fleet.overview import MonitorStatus, Overview
from runwatch.fleet.summary import verdict_of
from runwatch.operations.context import Context
from runwatch.operations.registry import NoFields, OperationError, operation

MOST_LISTED = 1_000
_NO_OVERVIEW = "this monitor shows no fleet; set overview = true under [fleet]"
_FROM_HEARTBEAT = (
    "problem",
    "trouble",
    "pages",
    "events_per_s",
    "lag_s",
    "agents",
    "sources",
    "shares",
)


@operation("GET", "fleet")
def get_fleet(context: Context, _: NoFields) -> Any:
    """Returns `verdict`, `monitors`, `troubles`, `bad_messages`, `alerts` and `runs`."""
    if (overview := context.fleet()) is None:
        raise OperationError(404, _NO_OVERVIEW)
    # As JSON, since the redactor masks inside lists and not inside tuples.
    answer = msgspec.json.decode(msgspec.json.encode(_described(overview, datetime.now(UTC))))
    return context.redactor.throughout(answer)


def _described(picture: Overview, now: datetime) -> dict[str, Any]:
    return {
        "as_of": now,
        "overview": picture.name,
        "verdict": verdict_of(picture)._asdict(),
        "unheard": picture.unheard,
        "troubles": [trouble._asdict() for trouble in picture.problems],
        "monitors": [_monitor(monitor, now) for monitor in picture.monitors],
        "alerts": [
            {**asdict(alert), "monitor": it.name, "url": it.link and f"{it.link}/?alert={alert.id}"}
            for it, alert in picture.alerts[:MOST_LISTED]
        ],
        "runs": [{**asdict(run), "monitor": it.name} for it, run in picture.runs[:MOST_LISTED]],
        "bad_messages": picture.bad_messages,
        "last_bad_message": picture.last_bad,
    }


def _monitor(monitor: MonitorStatus, now: datetime) -> dict[str, Any]:
    return {
        "name": monitor.name,
        "state": monitor.state,
        "url": monitor.link,
        "heard": monitor.heard,
        "age_s": monitor.heard and round(max(0, (now - monitor.heard).total_seconds()), 1),
        "retired": monitor.is_retired,
        **{severity: monitor.count(severity) for severity in ("critical", "warning")},
        **{key: getattr(monitor.heartbeat, key, None) for key in _FROM_HEARTBEAT},
    }
