"""The words for the state of a source, a run or an alert, on a page and in a terminal."""

from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

from runwatch.store.session import Row

QUIET_AFTER = timedelta(minutes=5)
# An agent with no action or message for this long counts as stalled.
STALLED_AFTER = timedelta(minutes=10)

_SOURCE_STATES = {
    "reading": ("calm", "reading"),
    "starting": ("unknown", "starting"),
    "finished": ("calm", "finished"),
    "internal": ("calm", "part of runwatch"),
    "partial": ("warning", "read in part"),
    "missing": ("warning", "nothing to read"),
    "unreachable": ("warning", "unreachable"),
    "stopped": ("unknown", "no longer read"),
}


@dataclass(frozen=True)
class Chip:
    tone: str
    name: str
    text: str
    hint: str = ""


def source_state(state: str, kind: str, is_silent: bool) -> tuple[str, str]:
    """Its tone and its name."""
    if state == "reading" and is_silent:
        return "warning", "silent"
    if state == "reading" and kind == "http":
        return "calm", "listening"
    return _SOURCE_STATES[state]


def run_state(state: str, last_active: datetime, now: datetime) -> str:
    return "silent" if state == "running" and now - last_active > QUIET_AFTER else state


def owner_of(alert: Row, zone: tzinfo) -> str:
    if until := alert["snoozed_until"]:
        return f"snoozed by {alert['owner']} until {until.astimezone(zone):%m-%d %H:%M} {zone}"
    return str(alert["owner"] or "nobody")
