"""Print alerts: many as a table, or one in full."""

from typing import Any

from runwatch import words
from runwatch.alerts.changes import VERDICTS
from runwatch.cli.output import moment, print_table, say

Alert = dict[str, Any]


_CAUSES = {
    "itself": "The cause",
    "name": "The likely cause",
    "time": "A possible cause, linked only by time",
    "last": "The agent's last command",
}


def by_agent(alerts: list[Alert]) -> list[Alert]:
    """Each agent's unresolved alerts follow its first."""
    groups: dict[object, list[Alert]] = {}
    for alert in alerts:
        is_grouped = alert["agent"] and alert["state"] != "resolved"
        key = (alert["run"], alert["agent"]) if is_grouped else alert["id"]
        groups.setdefault(key, []).append(alert)
    return [alert for group in groups.values() for alert in group]


def print_alerts(alerts: list[Alert]) -> None:
    print_table(
        ("id", "severity", "state", "since (UTC)", "rule", "run", "agent", "what"),
        (
            (a["id"], a["severity"], _state(a), moment(a["first_ts"]), a["rule"], a["run"],
             a["agent"], a["title"])
            for a in alerts
        ),
    )  # fmt: skip


def print_alert(alert: Alert) -> None:
    say(f"alert {alert['id']}: {alert['severity']}, {alert['rule']}, {_state(alert)}")
    say(alert["title"])
    where = f"run {alert['run']}; " if alert["run"] else ""
    times = f"first {moment(alert['first_ts'])}, last {moment(alert['last_ts'])} UTC"
    say(f"{where}{times}; count {alert['count']:,}")
    for line in filter(None, (alert["reopened"], alert["detail"])):
        say(line)
    if senders := [each for each in alert.get("agents", ()) if each["bytes_out"]]:
        sent = (
            f"{words.size(s['bytes_out'])} by {s['agent'] or 'no known agent'}" for s in senders
        )
        say(f"sent {', '.join(sent)}")
    if stopped := [
        each["agent"] or each["run"] for each in alert.get("agents", ()) if each["stopped"]
    ]:
        say(f"stopped, of {alert['agents'][0]['total']:,} in it: {', '.join(stopped)}")
    for absent in alert.get("archived", ()):
        print()
        say(absent["notice"])
        say(f"To bring it back: {absent['command']}")
    if cause := alert.get("cause"):
        print()
        say(f"{_CAUSES[cause['linked_by']]}: {cause['agent']}, {moment(cause['ts'])} UTC")
        say(f"  {cause['tool']}: {words.excerpt(cause['command'], alert['destination'])}")
    print()
    say(f"What to do: {alert['runbook']}")
    if members := alert["members"]:
        more = members[0]["total"] - len(members)
        _section(
            f"In it{f' (and {more:,} more, in the view alert_sightings)' if more else ''}:",
            ("first (UTC)", "run", "agent", "destination", "count"),
            [
                (moment(m["first_ts"]), m["run"], m["agent"], m["destination"], m["count"])
                for m in members
            ],
        )
    _section(
        f"Also from agent {alert['agent']}:",
        ("first (UTC)", "id", "severity", "state", "rule", "what"),
        [
            (moment(o["first_ts"]), o["id"], o["severity"], _state(o), o["rule"], o["title"])
            for o in alert["others"]
        ],
    )
    _section(
        "History:",
        ("logged (UTC)", "change", "by", "note"),
        [(moment(h["logged"]), h["change"], h["who"], h["note"]) for h in alert["history"]],
    )


def _state(alert: Alert) -> str:
    if alert.get("snoozed_until"):
        return f"snoozed by {alert['owner']} until {moment(alert['snoozed_until'])[5:16]}"
    state: str = alert["resolution"] or alert["state"]
    if state in VERDICTS:
        state = f"resolved as {state}"
    is_by_hand = alert.get("owner") and alert["resolution"] in (None, *VERDICTS)
    return f"{state} by {alert['owner']}" if is_by_hand else state


def _section(heading: str, columns: tuple[str, ...], rows: list[tuple[Any, ...]]) -> None:
    if rows:
        print()
        say(heading)
        print_table(columns, rows)
