"""Write a handover, read a kept one, and accept it."""

from contextlib import suppress

from runwatch.dashboard.views.look import Content, Look
from runwatch.handover import storage
from runwatch.handover.browser import NoBrowserError, find_browser


def content(look: Look) -> Content:
    wanted, shown = look.address.number("handover"), None
    shift = storage.shift_of(look.session, look.now)
    if wanted:
        with suppress(storage.NoSuchHandoverError):
            shown = storage.entry_of(look.session, wanted)
    try:
        find_browser(look.monitor.policy.handover.browser)
        no_browser = None
    except NoBrowserError as error:
        no_browser = str(error)
    chose_zone = look.address.text("tz")
    context = {
        "no_browser": no_browser,
        "kept": storage.kept(look.session),
        "its_zone": str(look.view.zone)
        if chose_zone
        else look.monitor.policy.handover.zone or "UTC",
        "shown": shown,
        "shift": shift,
        "runs": look.session.records("panels/runs"),
    }
    return Content("handover", context)
