"""How to send the first events. It covers the grid until some have arrived."""

from runwatch.dashboard.context import Content, Context, Panel


def read(context: Context) -> Content:
    return Content("panels/welcome", {"snapshot": context.snapshot})


PANEL = Panel(read, refresh=None)
