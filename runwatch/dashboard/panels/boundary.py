"""The kind of boundary, and the result of its latest test."""

from runwatch import words
from runwatch.dashboard.context import Content, Context, Panel
from runwatch.dashboard.snapshot import Snapshot
from runwatch.dashboard.states import Chip
from runwatch.store.session import Row


def read(context: Context) -> Content:
    runs = [row["run"] for row in context.snapshot.shown_runs]
    probe = next(iter(context.query("panels/last_probe", runs=runs)), None)
    return Content("panels/boundary", {"boundary": _chip(context.snapshot, probe)})


def _chip(snapshot: Snapshot, probe: Row | None) -> Chip:
    entries = [snapshot.policy.for_run(run["run"]) for run in snapshot.shown_runs]
    if snapshot.policy.runs and not entries:
        return Chip("unknown", "policy loaded", "no run yet")
    if not any(entries):
        return Chip("unknown", "no boundary declared", "")
    kinds = dict.fromkeys(entry.boundary if entry else "no boundary declared" for entry in entries)
    name = ", ".join(kinds)
    if probe is None:
        return Chip("unknown", name, "never tested")
    tested = f"last tested {words.ago(probe['ts'], snapshot.now)}"
    if probe["leaked"]:
        return Chip("critical", name, f"{tested}, did not hold")
    if probe["unsure"]:
        return Chip("warning", name, f"{tested}, could not tell")
    if probe["surprising"]:
        return Chip("warning", name, f"{tested}, an allowed place was blocked")
    closed = sum(entry is not None and entry.boundary != "open" for entry in entries)
    if (untested := closed - probe["runs"]) > 0:
        return Chip("unknown", name, f"{words.counted(untested, 'run')} never tested")
    limits = [entry.check_every.seconds for entry in entries if entry and entry.check_every]
    if limits and (snapshot.now - probe["ts"]).total_seconds() > min(limits):
        return Chip("warning", name, f"{tested}, overdue")
    return Chip("calm", name, f"{tested}, held")


PANEL = Panel(read)
