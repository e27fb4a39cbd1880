"""One destination: who went there, when, under which names, and by which commands."""

from runwatch.dashboard import figures
from runwatch.dashboard.context import Content, Context, Page, notice
from runwatch.store.causes import with_causes

LISTED = 10
CONNECTIONS = 15
ORDERS = {"largest": "Largest", "first": "First", "latest": "Latest"}


def read(context: Context) -> Content:
    name, order = context.address.text("destination"), context.address.choice("order", ORDERS)
    names = context.query(
        "console/destination_names", destination=name, rows=LISTED, **context.bounds
    )
    runs = context.query("console/destination_runs", destination=name, rows=LISTED)
    if not names and not runs:
        return notice(f"Nothing has gone to {name} in this run and time.")
    chosen = context.query(
        "console/destination_connections",
        destination=name,
        order=order,
        rows=CONNECTIONS,
        **context.bounds,
    )
    sent = context.query_span("console/destination_egress", destination=name)
    figure = figures.egress(sent, context.span, context.view, context.mask)
    totals = context.query("console/destination_totals", destination=name)[0]
    asked = {"destination": name, "rows": LISTED, **context.bounds}
    commands = (
        context.query("console/destination_commands", **asked) if totals["in_command"] else []
    )
    values = {
        "name": name,
        "absent": [each for each in context.absent if any(each.run == row["run"] for row in runs)],
        "names": names,
        "runs": runs,
        "totals": totals,
        "commands": commands,
        "agents": context.query("console/destination_agents", destination=name, rows=LISTED),
        "alerts": context.query("console/destination_alerts", destination=name, rows=LISTED),
        "orders": ORDERS,
        "order": order,
        "connections": with_causes(context.session, chosen),
        "charted": bool(sent),
    }
    return Content("pages/destination", values, {"sent": figure} if sent else {})


PAGE = Page("Destination", read)
