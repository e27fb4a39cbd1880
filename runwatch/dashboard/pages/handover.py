"""Write a handover, read a kept one, and accept it."""

from contextlib import suppress

from runwatch.dashboard.context import Content, Context, Page
from runwatch.handover import storage
from runwatch.handover.browser import NoBrowserError, find_browser


def read(context: Context) -> Content:
    wanted, shown = context.address.number("handover"), None
    shift = storage.shift_of(context.session, context.now)
    if wanted:
        with suppress(storage.NoSuchHandoverError):
            shown = storage.entry_of(context.session, wanted)
    try:
        find_browser(context.monitor.policy.handover.browser)
        no_browser = None
    except NoBrowserError as error:
        no_browser = str(error)
    chose_zone = context.address.text("tz")
    values = {
        "no_browser": no_browser,
        "kept": storage.kept(context.session),
        "its_zone": str(context.view.zone)
        if chose_zone
        else context.monitor.policy.handover.zone or "UTC",
        "shown": shown,
        "shift": shift,
        "runs": context.session.records("panels/runs"),
    }
    return Content("pages/handover", values)


PAGE = Page("Handover", read, menu_position=5, by_run=False, by_time=False)
