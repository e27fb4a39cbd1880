"""Who is on shift, what is new since the handover, and how far the run has come."""

from datetime import timedelta

from runwatch import words
from runwatch.dashboard.context import Content, Context, Panel
from runwatch.dashboard.snapshot import Snapshot
from runwatch.handover.storage import shift_of


def read(context: Context) -> Content:
    shift = shift_of(context.session, context.now)
    return Content("panels/shift", {"shift": shift, "progress": _progress(context.snapshot)})


def _progress(snapshot: Snapshot) -> str:
    runs = snapshot.shown_runs
    if len(runs) != 1:
        return words.counted(len(runs), "run") if runs else ""
    [run] = runs
    elapsed = max(timedelta(), (run["ended"] or snapshot.now) - run["started"])
    hours, minutes = divmod(elapsed // timedelta(minutes=1), 60)
    planned = f" of {run['planned_hours']:g}" if run["planned_hours"] else ""
    name = (
        f" · {words.shortened(snapshot.mask(run['run']), 40)}" if snapshot.view.run is None else ""
    )
    return f"{'ended at ' if run['ended'] else ''}hour {hours}:{minutes:02}{planned}{name}"


PANEL = Panel(read)
