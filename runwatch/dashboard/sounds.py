"""The reasons for which an open tab beeps, whichever run or page it shows."""

from collections.abc import Callable
from typing import TypedDict

from runwatch.dashboard.address import href
from runwatch.dashboard.snapshot import Snapshot
from runwatch.fleet.summary import verdict_of


class Cause(TypedDict):
    """A tab sounds when `level` rises. `repeats` is set if a person at this tab can fix it."""

    level: int
    title: str
    text: str
    link: str
    repeats: bool


def causes(snapshot: Snapshot, safe: Callable[[str], str]) -> dict[str, Cause]:
    """`safe` redacts and defangs, since a desktop notification may show on a locked screen."""
    found: dict[str, Cause] = {}
    if alert := snapshot.newest_critical:
        text, link = safe(alert["title"]), href("alerts", alert=alert["alert"])
        found["alert"] = Cause(
            level=alert["number"], title="CRITICAL", text=text, link=link, repeats=True
        )
    if snapshot.problem:
        text, link = safe(snapshot.problem), href("sources")
        found["problem"] = Cause(level=1, title="NOT RECORDING", text=text, link=link, repeats=True)
    # This monitor's own criticals are the first cause.
    if snapshot.fleet and (level := sum(it.count("critical") for it in snapshot.fleet.others)):
        text, link = safe(verdict_of(snapshot.fleet).text), href("fleet")
        found["fleet"] = Cause(level=level, title="CRITICAL", text=text, link=link, repeats=False)
    return found
