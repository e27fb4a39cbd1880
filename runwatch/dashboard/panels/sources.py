"""One chip for each source: the age of its last event, its lag and its losses."""

from datetime import timedelta

from runwatch import words
from runwatch.alerts.rules import BLIND_RULE
from runwatch.dashboard.context import Content, Context, Panel
from runwatch.dashboard.snapshot import Snapshot
from runwatch.dashboard.states import Chip
from runwatch.monitor.status import SourceStatus
from runwatch.store.session import Row

SHIFT = timedelta(hours=8)
SHOWN_LAG_S = 3
SILENT_SENSORS_SHOWN = 3


def read(context: Context) -> Content:
    return Content("panels/sources", {"chips": source_chips(context.snapshot)})


def source_chips(snapshot: Snapshot) -> list[Chip]:
    # The HTTP route is always there, and only worth a place once it is used.
    used = [s for s in snapshot.sources if s.kind != "http" or s.stored or s.rejected]
    running = [source for source in used or snapshot.sources if source.kind] or used
    # One that was in use this shift was probably left off a restart by mistake.
    dropped = [
        source
        for source in snapshot.sources
        if source.state == "stopped"
        and source not in running
        and source.last_event
        and snapshot.now - source.last_event < SHIFT
    ]
    listed = [*running, *dropped]
    ongoing = {
        s["subject"]: s for s in snapshot.blind_periods if s["ongoing"] and "silent" in s["cause"]
    }
    chips = [_source_chip(source, snapshot, ongoing.pop(source.name, None)) for source in listed]
    silent = [Chip("warning", name, _silence(period, snapshot)) for name, period in ongoing.items()]
    if len(silent) > SILENT_SENSORS_SHOWN:
        silent = [Chip("warning", f"{len(silent)} sensors", "silent")]
    return sorted([*silent, *chips], key=lambda chip: chip.tone != "warning")


def _source_chip(source: SourceStatus, snapshot: Snapshot, silent: Row | None) -> Chip:
    age = (snapshot.now - source.last_event).total_seconds() if source.last_event else None
    if source.state == "unreachable":
        down = words.span((snapshot.now - (source.since or snapshot.now)).total_seconds())
        return Chip("warning", source.name, f"unreachable {down}", source.detail)
    if source.state == "stopped":
        return Chip(
            "warning", source.name, "no longer read", "neither a flag nor the policy names it"
        )
    if source.state == "missing":
        return Chip("warning", source.name, "nothing to read", source.detail)
    parts = [
        _silence(silent, snapshot)
        if silent
        else "no data yet"
        if age is None
        else f"{words.span(age)} ago"
    ]
    if source.lag_s >= SHOWN_LAG_S:
        behind = (
            words.size(source.backlog) if source.kind == "file" else f"{source.backlog:,} records"
        )
        parts.append(f"lag {words.span(source.lag_s)} ({behind})")
    elif source.kind in ("kafka", "file") and age is not None and not silent:
        parts.append("no lag")
    parts += [f"{source.rejected:,} rejected"] if source.rejected else []
    parts += [f"gap of {source.missed:,}" if source.missed else "gap"] if source.gaps else []
    parts += [source.detail] if source.detail else []
    has_problem = silent or source.lag_s >= SHOWN_LAG_S or _has_alert(source, snapshot)
    tone = (
        "warning"
        if has_problem or source.state == "partial"
        else "unknown"
        if age is None
        else "calm"
    )
    return Chip(tone, source.name, " · ".join(parts), "time since its last event")


def _has_alert(source: SourceStatus, snapshot: Snapshot) -> bool:
    start = f"source {source.name} "
    return any(a["rule"] == BLIND_RULE and a["title"].startswith(start) for a in snapshot.alerts)


def _silence(period: Row, snapshot: Snapshot) -> str:
    return f"silent {words.span((snapshot.now - period['since']).total_seconds())}"


PANEL = Panel(read, refresh=None)
