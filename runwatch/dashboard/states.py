"""What people are told that a source's or a run's state is, on a page and in a terminal alike."""

from datetime import datetime, timedelta

QUIET_AFTER = timedelta(minutes=5)

_SOURCE_STATES = {
    "reading": ("calm", "reading"),
    "starting": ("unknown", "starting"),
    "finished": ("calm", "finished"),
    "partial": ("warning", "read in part"),
    "missing": ("warning", "nothing to read"),
    "unreachable": ("warning", "unreachable"),
    "stopped": ("unknown", "no longer read"),
}


def source_state(state: str, kind: str, is_silent: bool) -> tuple[str, str]:
    """Its tone and its name."""
    if state == "reading" and is_silent:
        return "warning", "silent"
    if state == "reading" and kind == "http":
        return "calm", "listening"
    return _SOURCE_STATES[state]


def run_state(state: str, last_active: datetime, now: datetime) -> str:
    return "silent" if state == "running" and now - last_active > QUIET_AFTER else state
