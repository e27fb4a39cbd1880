"""Read and handle alerts from a terminal."""

import getpass
from pathlib import Path
from typing import Annotated

import typer

from runwatch.cli.alert_text import Alert, by_agent, print_alert, print_alerts
from runwatch.cli.backend import connect
from runwatch.cli.options import AsJson, By, Config, Db, Id, Url
from runwatch.cli.output import moment, print_json, say
from runwatch.monitor import expect_proposals
from runwatch.operations import alerts as api
from runwatch.operations.registry import Operation
from runwatch.store.database import DEFAULT_DATABASE

commands = typer.Typer()

More = Annotated[list[int] | None, typer.Argument(metavar="[ID]...", min=1, help="More alerts.")]
Note = Annotated[str | None, typer.Option(help="What you found, or are doing.")]


@commands.command()
def alerts(
    everything: Annotated[bool, typer.Option("--all", help="Include resolved alerts.")] = False,
    as_json: AsJson = False,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
    run: Annotated[str | None, typer.Option(help="Only those that this run is in.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only those that this agent is in.")] = None,
) -> None:
    """List the alerts, worst and oldest first, with each agent's together."""
    with connect(db, url, config) as backend:
        listed = backend.call(
            api.list_alerts, resolved=everything, run=run, agent=agent, masked=not as_json
        )
    if as_json:
        print_json(listed)
    else:
        print_alerts(by_agent(listed))


@commands.command("alert")
def show(
    alert: Id,
    as_json: AsJson = False,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
) -> None:
    """Show one alert: its cause, what to do, who is in it, and its history."""
    with connect(db, url, config) as backend:
        details = backend.call(api.get_alert, id=alert, masked=not as_json)
        if as_json:
            print_json(details)
        else:
            print_alert(backend.redactor.throughout(details))


@commands.command()
def ack(
    alert: Id,
    by: By = None,
    note: Note = None,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
    more: More = None,
) -> None:
    """Acknowledge an alert. It stays listed under your name, and stops escalating."""
    for each in (alert, *(more or ())):
        done = _triage(api.acknowledge, each, db, config, url, by, note=note)
        former = done.get("former_owner")
        taken = f", which {former} had" if former not in (None, done["owner"]) else ""
        say(f"{done['owner']} has alert {each}{taken}")


@commands.command()
def snooze(
    alert: Id,
    duration: Annotated[str | None, typer.Option("--for", help="Such as 30m or 2h.")] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="Or until this time, in UTC.")
    ] = None,
    by: By = None,
    note: Note = None,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
    more: More = None,
) -> None:
    """Silence an alert for a while. It then opens again, or sooner if anything new joins it."""
    if (duration is None) == (until is None):
        raise typer.BadParameter("give either --for or --until")
    expiry = {"for": duration, "until": until}
    for each in (alert, *(more or ())):
        done = _triage(api.snooze, each, db, config, url, by, note=note, **expiry)
        say(f"alert {each} is snoozed until {moment(done['snoozed_until'])} UTC")


@commands.command()
def resolve(
    alert: Id,
    verdict: Annotated[str, typer.Option(help="real, expected or false-alarm.")],
    by: By = None,
    note: Note = None,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
    more: More = None,
) -> None:
    """Close an alert with a verdict. It reopens if it happens again."""
    for each in (alert, *(more or ())):
        done = _triage(api.resolve, each, db, config, url, by, note=note, verdict=verdict)
        say(f"alert {each} is resolved as {done['resolution']}")
        if done["resolution"] == "expected" and done["run"] and done["severity"] != "info":
            _propose_expecting(done, note or "say why")


def _propose_expecting(alert: Alert, reason: str) -> None:
    place = alert["destination"]
    if place is None or expect_proposals.is_plain(place):
        say(f"It reopens if it returns, unless this follows the [[run]] entry for {alert['run']}:")
        for line in expect_proposals.entry_lines(alert["rule"], place, reason):
            say(line)


@commands.command("note")
def add_note(
    alert: Id,
    text: Annotated[str, typer.Argument(metavar="TEXT")],
    by: By = None,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
) -> None:
    """Add a note to an alert's history, and change nothing else."""
    _triage(api.add_note, alert, db, config, url, by, note=text)
    say(f"noted on alert {alert}")


def _triage(
    operation: Operation,
    alert: int,
    db: Path,
    config: Path | None,
    url: str | None,
    by: str | None,
    **fields: str | None,
) -> Alert:
    with connect(db, url, config, write=True) as backend:
        changed = backend.call(operation, id=alert, by=by or getpass.getuser(), **fields)
        return dict(backend.redactor.throughout(changed))
