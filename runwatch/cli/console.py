"""The console from a terminal: query, status, alerts and ack."""

import getpass
import sys
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from runwatch import words
from runwatch.alerts.engine import Engine
from runwatch.cli.options import AsJson, CommandError, Config, Db, Url
from runwatch.cli.output import print_json, print_table, say
from runwatch.cli.remote import Remote, reached
from runwatch.monitor.status import alerts_of, status_of
from runwatch.store import readonly
from runwatch.store.database import DEFAULT_DATABASE

WORST_ALERTS = 5


def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="One SELECT; - reads standard input.")],
    as_json: AsJson = False,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
) -> None:
    """Run read-only SQL over the views: actions, network, egress, destinations, alerts, rejects."""
    sql = sys.stdin.read() if sql == "-" else sql
    with reached(db, url) as place:
        if isinstance(place, Remote):
            answer = readonly.Answer(**place.post("query", json={"sql": sql}))
        else:
            answer = readonly.ask(place, sql)
    if as_json:
        print_json([dict(zip(answer.columns, row, strict=True)) for row in answer.rows])
    else:
        print_table(answer.columns, answer.rows)


def status(
    as_json: AsJson = False, db: Db = DEFAULT_DATABASE, config: Config = None, url: Url = None
) -> None:
    """Show sources, runs and alerts. Exits 1 on a critical alert, a blind spot or a fault."""
    with reached(db, url) as place:
        state = place.get("status") if isinstance(place, Remote) else status_of(place)
        urgent = [alert for alert in _alerts(place, resolved=False) if alert["severity"] != "info"]
    if as_json:
        print_json(state)
    else:
        _print_status(state)
        if urgent:
            print()
            _print_alerts(urgent[:WORST_ALERTS])
    cannot_see = any(alert["rule"] in ("blind", "monitor-fault") for alert in urgent) or any(
        source["state"] == "unreachable" for source in state["sources"]
    )
    if state["alerts"]["critical"] or state["problem"] or cannot_see:
        raise typer.Exit(1)


def alerts(
    everything: Annotated[bool, typer.Option("--all", help="Resolved alerts too.")] = False,
    as_json: AsJson = False,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
) -> None:
    """List the alerts, worst and oldest first."""
    with reached(db, url) as place:
        listed = _alerts(place, resolved=everything)
    if as_json:
        print_json(listed)
    else:
        _print_alerts(listed)


def ack(
    alert: Annotated[int, typer.Argument(metavar="ID", min=1, max=2**62)],
    by: Annotated[str | None, typer.Option(help="Your name; your login by default.")] = None,
    note: Annotated[str | None, typer.Option(help="What you found, or are doing.")] = None,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
) -> None:
    """Say that you have an alert. It stays on the page, with your name."""
    by = by or getpass.getuser()
    if not url and not db.exists():
        raise CommandError(f"there is no database at {db}; name one with --db")
    with reached(db, url, read_only=False) as place:
        if isinstance(place, Remote):
            place.post(f"alerts/{alert}/ack", json={"by": by, "note": note})
        elif not Engine(place.session(), ()).acknowledge(alert, by, note, datetime.now(UTC)):
            raise CommandError(f"there is no unresolved alert {alert}")
    say(f"{by} has alert {alert}")


def _alerts(place: Any, *, resolved: bool) -> list[dict[str, Any]]:
    if isinstance(place, Remote):
        return list(place.get("alerts", resolved=str(resolved).lower()))
    return alerts_of(place, resolved=resolved)


def _print_alerts(listed: list[dict[str, Any]]) -> None:
    print_table(
        ("id", "severity", "state", "since (UTC)", "rule", "run", "what"),
        (
            (
                a["id"],
                a["severity"],
                _state(a),
                _moment(a["first_ts"]),
                a["rule"],
                a["run"],
                a["title"],
            )
            for a in listed
        ),
    )


def _print_status(state: dict[str, Any]) -> None:
    now = datetime.fromisoformat(state["as_of"])
    running = state["problem"] or "serving" if state["serving"] else "no server is running"
    counts = ", ".join(f"{count:,} {severity}" for severity, count in state["alerts"].items())
    say(f"{running}, as of {words.stamp(now)}")
    stored = words.counted(state["events"], "event")
    say(f"{stored}, {state['rejects']:,} rejected; alerts: {counts}")
    if policy := state["policy"]:
        say(f"policy {policy['error'] or policy['file'] or '(no file)'}")

    def ago(moment: str | None) -> str:
        return words.ago(datetime.fromisoformat(moment), now) if moment else "never"

    print()
    print_table(
        ("source", "state", "last event", "lag", "stored", "duplicate", "rejected", "skipped", ""),
        (
            (s["name"], s["state"], ago(s["last_event"]), _lag(s), s["stored"],
             s["duplicate"], s["rejected"], s["skipped"], s["detail"])
            for s in state["sources"]
        ),
    )  # fmt: skip
    for gap in state["gaps"]:
        size = "an unknown number of" if gap["size"] is None else f"{gap['size']:,}"
        say(f"gap in {gap['source']} {gap['stream']}: {size} {gap['unit']}; {gap['cause']}")
    if state["runs"]:
        print()
        rows = (
            (r["run"], r["state"], r["boundary"], _moment(r["started"]), ago(r["last_seen"]))
            for r in state["runs"]
        )
        print_table(("run", "state", "boundary", "started (UTC)", "last seen"), rows)


def _lag(source: dict[str, Any]) -> str | None:
    return words.span(source["lag_s"]) if source["state"] in ("reading", "partial") else None


def _state(alert: dict[str, Any]) -> str:
    state: str = alert["resolution"] or alert["state"]
    return f"{state} by {alert['owner']}" if state == "acknowledged" else state


def _moment(rfc_3339: str) -> str:
    return rfc_3339[:19].replace("T", " ")
