"""A monitor's problems in words. They give no age, so that an alert's text stays the same."""

from collections.abc import Iterator

from runwatch import words
from runwatch.fleet.overview import TONES, MonitorStatus, Problem

# A notification turns square brackets into round ones, so none is used here.
_IF_GONE = "Start it; or, if it is gone for good, add it to fleet.retired."
_NAMED_RUNS = 5


def problems_of(monitor: MonitorStatus) -> Iterator[Problem]:
    """Its own alerts are not among them: it sends those notifications itself."""
    name = monitor.name
    if monitor.has_duplicate:
        detail = "Each hides the other's alerts and its death. Give one another fleet.name."
        yield Problem(f"twins {name}", "critical", f"two monitors are named {name}", detail)
    if described := _description(monitor):
        title, detail = described
        state, notifies = monitor.state, bool(monitor.heartbeat and monitor.heartbeat.pages)
        is_paged_there = state == "failing" and notifies
        title = f"monitor {name} {title}"
        yield Problem(f"{state} {name}", TONES[state], title, detail, is_paged_there)


def _description(monitor: MonitorStatus) -> tuple[str, str] | None:
    last = f"Last heard {words.stamp(monitor.heard)}. " if monitor.heard else ""
    runs = monitor.runs.runs if monitor.runs else ()
    going = [words.visible(run.run) for run in runs if run.state == "running"]
    named = f": {words.some(going, _NAMED_RUNS)}" if going else ""
    unwatched = f"{last}Its runs may be going on unwatched{named}. {_IF_GONE}"
    match monitor.state:
        case "dead":
            return "has died, or is cut off", unwatched
        case "missing":
            advice = "Start it, and check its fleet table; or take it out of fleet.expect here."
            return "is expected, and has never been heard from", advice
        case "stopped":
            return "was shut down", unwatched
        case "abandoned":
            return "was shut down, and has not come back", unwatched
        case "failing" if monitor.heartbeat:
            return "is not recording", words.visible(monitor.heartbeat.problem or "")
    return None
