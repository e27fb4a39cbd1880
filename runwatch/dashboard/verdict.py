"""The top of the page in words: is anything wrong, and can the page be trusted?"""

from dataclasses import dataclass, replace
from datetime import UTC, timedelta, tzinfo

from runwatch import words
from runwatch.dashboard.snapshot import Snapshot
from runwatch.dashboard.states import QUIET_AFTER
from runwatch.fleet.overview import WORST_FIRST, Overview
from runwatch.fleet.summary import verdict_of
from runwatch.monitor.status import SourceStatus
from runwatch.store.session import Row

SHIFT = timedelta(hours=8)
LAG_WORTH_SAYING_S = 3
SILENT_SENSORS_SHOWN = 3


@dataclass(frozen=True)
class Banner:
    tone: str  # critical, warning, unknown or calm
    word: str
    text: str
    remarks: tuple[str, ...] = ()
    alert: int | None = None
    is_of_fleet: bool = False


@dataclass(frozen=True)
class Chip:
    tone: str
    name: str
    text: str
    hint: str = ""


def banner(snapshot: Snapshot) -> Banner:
    own, fleet = _own_banner(snapshot), snapshot.fleet
    return _with_fleet(own, snapshot, fleet) if fleet else own


def _with_fleet(own: Banner, snapshot: Snapshot, fleet: Overview) -> Banner:
    """The worse of the two. An overview with no source of its own is not blind for that."""
    verdict = verdict_of(fleet)
    critical = sum(monitor.count("critical") for monitor in fleet.others)
    down = sum(monitor.state in ("dead", "missing", "abandoned") for monitor in fleet.others)
    elsewhere = (f"{critical:,} critical on other monitors",) if critical else ()
    remarks = (*elsewhere, f"{words.counted(down, 'monitor')} down") if down else elsewhere
    is_idle = snapshot.is_empty and all(source.kind == "http" for source in snapshot.sources)
    # Between equals, an alert here that somebody already has gives way.
    is_handled = bool(own.alert and snapshot.alerts[0]["state"] != "open")
    gives_way = own.tone == "calm" or (is_handled and critical > 0)
    is_milder = (WORST_FIRST.index(own.tone), gives_way) > (WORST_FIRST.index(verdict.tone), False)
    if is_milder or (is_idle and own.tone == "unknown"):
        return Banner(verdict.tone, verdict.word, verdict.text, remarks, is_of_fleet=True)
    return replace(own, remarks=(*own.remarks, *elsewhere))


def _own_banner(snapshot: Snapshot) -> Banner:
    if snapshot.problem:
        return Banner("critical", "NOT RECORDING", snapshot.problem, ("this page is behind",))
    totals = snapshot.alert_totals
    elsewhere = f"{totals['elsewhere']:,} critical in other runs" if totals["elsewhere"] else ""
    if elsewhere and not totals["critical"]:
        return Banner("critical", "ELSEWHERE", f"{elsewhere}: choose all runs")
    if snapshot.alerts:
        return _alert_banner(snapshot, snapshot.alerts[0], elsewhere)
    return _banner_without_alerts(snapshot)


def holder(alert: Row, zone: tzinfo = UTC) -> str:
    if until := alert["snoozed_until"]:
        return f"snoozed by {alert['owner']} until {until.astimezone(zone):%m-%d %H:%M} {zone}"
    return str(alert["owner"] or "nobody")


def by_story(alerts: list[Row]) -> list[tuple[Row, list[Row]]]:
    """Each agent's worst alert, with its others. The order of the worst is kept."""
    stories: dict[object, list[Row]] = {}
    for alert in alerts:
        whose = (alert["run"], alert["agent"]) if alert["agent"] else alert["id"]
        stories.setdefault(whose, []).append(alert)
    return [(worst, others) for worst, *others in stories.values()]


def _alert_banner(snapshot: Snapshot, alert: Row, elsewhere: str) -> Banner:
    totals, severity = snapshot.alert_totals, alert["severity"]
    others = totals[severity] - 1
    remarks = (
        words.ago(alert["first_ts"], snapshot.now),
        holder(alert, snapshot.view.zone) if alert["snoozed_until"] else f"{holder(alert)} has it",
        f"{others:,} more {severity}" if others else "",
        "also blind" if totals["blind"] and alert["rule"] != "blind" else "",
        elsewhere,
    )
    word = "BLIND" if alert["rule"] == "blind" else severity.upper()
    return Banner(severity, word, alert["title"], tuple(filter(None, remarks)), alert["id"])


def _banner_without_alerts(snapshot: Snapshot) -> Banner:
    runs, last = snapshot.shown_runs, snapshot.last_event
    for source in snapshot.sources:
        if source.state in ("unreachable", "missing", "partial"):
            return Banner("warning", "BLIND", f"source {source.name}: {source.detail}")
    if last is None:
        what = (
            "No event has arrived yet" if snapshot.is_empty else "Nothing of this run has arrived"
        )
        if snapshot.view.run is None and not snapshot.is_empty:
            what = "No run has been named, and nothing has gone outside"
        return Banner("unknown", "NO DATA", what)
    if runs and all(run["state"] == "ended" for run in runs):
        return Banner(
            "unknown",
            "ENDED",
            f"No run is going. The last event was {words.ago(last, snapshot.now)}",
        )
    if snapshot.now - last > QUIET_AFTER:
        silence = words.span((snapshot.now - last).total_seconds())
        return Banner(
            "warning", "SILENT", f"No activity for {silence}, and no run has said that it ended"
        )
    if not any(snapshot.policy.for_run(run["run"]) for run in runs):
        return Banner(
            "unknown", "NO ALERTS", "No boundary is declared, so nothing counts as a breach"
        )
    if undeclared := [run["run"] for run in runs if not snapshot.policy.for_run(run["run"])]:
        more = f" and {len(undeclared) - 1} more" if undeclared[1:] else ""
        return Banner("unknown", "NO ALERTS", f"No boundary is declared for {undeclared[0]}{more}")
    if not snapshot.totals["sees_traffic"]:
        return Banner("unknown", "NO ALERTS", "No network event has arrived: is a sensor watching?")
    return Banner("calm", "ALL CLEAR", "No open alerts, and every source is being read")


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
        s["subject"]: s for s in snapshot.blind_spells if s["ongoing"] and "silent" in s["cause"]
    }
    chips = [_source_chip(source, snapshot, ongoing.pop(source.name, None)) for source in listed]
    silent = [Chip("warning", name, _silence(spell, snapshot)) for name, spell in ongoing.items()]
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
        _silence(silent, snapshot) if silent else "no data yet" if age is None else words.span(age)
    ]
    if source.lag_s >= LAG_WORTH_SAYING_S:
        behind = (
            words.size(source.backlog) if source.kind == "file" else f"{source.backlog:,} records"
        )
        parts.append(f"lag {words.span(source.lag_s)} ({behind})")
    elif source.kind in ("kafka", "file") and age is not None and not silent:
        parts.append("no lag")
    parts += [f"{source.rejected:,} rejected"] if source.rejected else []
    parts += [f"gap of {source.missed:,}" if source.missed else "gap"] if source.gaps else []
    parts += [source.detail] if source.detail else []
    troubled = silent or source.lag_s >= LAG_WORTH_SAYING_S or _has_alert(source, snapshot)
    tone = (
        "warning" if troubled or source.state == "partial" else "unknown" if age is None else "calm"
    )
    return Chip(tone, source.name, " · ".join(parts), "time since its last event")


def _has_alert(source: SourceStatus, snapshot: Snapshot) -> bool:
    start = f"source {source.name} "
    return any(a["rule"] == "blind" and a["title"].startswith(start) for a in snapshot.alerts)


def _silence(spell: Row, snapshot: Snapshot) -> str:
    return f"silent {words.span((snapshot.now - spell['since']).total_seconds())}"


def boundary_chip(snapshot: Snapshot) -> Chip:
    entries = [snapshot.policy.for_run(run["run"]) for run in snapshot.shown_runs]
    if snapshot.policy.runs and not entries:
        return Chip("unknown", "policy loaded", "no run yet")
    if not any(entries):
        return Chip("unknown", "no boundary declared", "")
    kinds = dict.fromkeys(entry.boundary if entry else "no boundary declared" for entry in entries)
    name, probe = ", ".join(kinds), snapshot.last_probe
    if probe is None:
        return Chip("unknown", name, "never tested")
    tested = f"last tested {words.ago(probe['ts'], snapshot.now)}"
    if probe["leaked"]:
        return Chip("critical", name, f"{tested}, did not hold")
    if probe.get("unsure"):
        return Chip("warning", name, f"{tested}, could not tell")
    if probe["surprising"]:
        return Chip("warning", name, f"{tested}, an allowed place was blocked")
    closed = sum(entry is not None and entry.boundary != "open" for entry in entries)
    if (untested := closed - probe.get("runs", closed)) > 0:
        return Chip("unknown", name, f"{words.counted(untested, 'run')} never tested")
    limits = [entry.check_every.seconds for entry in entries if entry and entry.check_every]
    if limits and (snapshot.now - probe["ts"]).total_seconds() > min(limits):
        return Chip("warning", name, f"{tested}, overdue")
    return Chip("calm", name, f"{tested}, held")


def progress(snapshot: Snapshot) -> str:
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
