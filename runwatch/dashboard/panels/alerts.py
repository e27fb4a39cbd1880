"""The list of open alerts, with each agent's alerts together."""

from runwatch.dashboard.context import Content, Context, Panel
from runwatch.store.session import Row


def read(context: Context) -> Content:
    groups: dict[object, list[Row]] = {}
    for alert in context.snapshot.alerts:  # worst first, and the groups keep that order
        key = (alert["run"], alert["agent"]) if alert["agent"] else alert["id"]
        groups.setdefault(key, []).append(alert)
    return Content("panels/alerts", {"snapshot": context.snapshot, "groups": groups.values()})


PANEL = Panel(read, refresh=None, grid_position=4)
