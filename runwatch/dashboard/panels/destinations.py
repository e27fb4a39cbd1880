"""The list of outside destinations: breaches first, then the newest."""

from runwatch.dashboard.context import PROMPTLY, Content, Context, Panel

ROWS = 40
# The largest breach of each of this many agents stays on top, whatever floods the list.
PINNED_BREACHES = 4


def read(context: Context) -> Content:
    rows = context.query_span(
        "panels/destinations", rows=ROWS, pinned=PINNED_BREACHES, first_seen_by=context.view.until
    )
    return Content("panels/destinations", {"snapshot": context.snapshot, "rows": rows})


PANEL = Panel(read, PROMPTLY, grid_position=2)
