"""Read and handle alerts from a terminal."""

import getpass
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from runwatch.alerts.engine import Engine
from runwatch.alerts.rules import Rule, load_rules, rules_of
from runwatch.alerts.triage import NoSuchAlertError, Operation, TriageError
from runwatch.cli.alert_text import Alert, by_agent, print_alerts, print_story
from runwatch.cli.options import AsJson, By, CommandError, Config, Db, Id, Url
from runwatch.cli.output import moment, print_json, say
from runwatch.cli.redaction import redactor_of
from runwatch.cli.remote import RefusedError, Remote, reached, working_on
from runwatch.monitor import alert_requests, expect_proposals
from runwatch.notify.redaction import Redactor
from runwatch.policy.file import PolicyFile
from runwatch.policy.loader import PolicyError
from runwatch.store.database import DEFAULT_DATABASE, Database

More = Annotated[list[int] | None, typer.Argument(metavar="[ID]...", min=1, help="More alerts.")]
Note = Annotated[str | None, typer.Option(help="What you found, or are doing.")]


def alerts(
    everything: Annotated[bool, typer.Option("--all", help="Resolved alerts too.")] = False,
    as_json: AsJson = False,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
    run: Annotated[str | None, typer.Option(help="Only those that this run is in.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only those that this agent is in.")] = None,
) -> None:
    """List the alerts, worst and oldest first, with each agent's together."""
    with reached(db, url) as place:
        mask = None if as_json else redactor_of(place, config)
        listed = listed_alerts(place, resolved=everything, run=run, agent=agent, mask=mask)
    if as_json:
        print_json(listed)
    else:
        print_alerts(by_agent(listed))


def show(
    alert: Id,
    as_json: AsJson = False,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
) -> None:
    """Tell one alert whole: what to do, who is in it, its agent's other alerts, and its history."""
    with reached(db, url) as place:
        try:
            if isinstance(place, Remote):
                story = place.get(f"alerts/{alert}", masked=str(not as_json).lower())
            else:
                story = alert_requests.told(place, alert, _rules(config))
        except NoSuchAlertError as error:
            raise CommandError(str(error)) from None
        if as_json:
            print_json(story)
        else:
            print_story(redactor_of(place, config).throughout(story))


def ack(
    alert: Id,
    by: By = None,
    note: Note = None,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
    more: More = None,
) -> None:
    """Say that you have an alert. It stays on the page, with your name, and stops escalating."""
    for each in (alert, *(more or ())):
        done = _carry_out("ack", each, db, config, url, by=by, note=note)
        former = done.get("former_owner")
        taken = f", which {former} had" if former not in (None, done["owner"]) else ""
        say(f"{done['owner']} has alert {each}{taken}")


def snooze(
    alert: Id,
    duration: Annotated[str | None, typer.Option("--for", help="Such as 30m or 2h.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Or until; UTC.")] = None,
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
        done = _carry_out("snooze", each, db, config, url, by=by, note=note, **expiry)
        say(f"alert {each} is snoozed until {moment(done['snoozed_until'])} UTC")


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
        done = _carry_out("resolve", each, db, config, url, by=by, note=note, verdict=verdict)
        say(f"alert {each} is resolved as {done['resolution']}")
        if done["resolution"] == "expected" and done["run"] and done["severity"] != "info":
            _propose_expecting(done, note or "say why")


def _propose_expecting(alert: Alert, reason: str) -> None:
    place = alert["destination"]
    if place is None or expect_proposals.is_plain(place):
        say(f"It reopens if it returns, unless this follows the [[run]] entry for {alert['run']}:")
        for line in expect_proposals.entry_lines(alert["rule"], place, reason):
            say(line)


def add_note(
    alert: Id,
    text: Annotated[str, typer.Argument(metavar="TEXT")],
    by: By = None,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
) -> None:
    """Add a note to an alert's history, and change nothing else."""
    _carry_out("note", alert, db, config, url, by=by, note=text)
    say(f"noted on alert {alert}")


def listed_alerts(
    place: Database | Remote,
    *,
    resolved: bool,
    run: str | None = None,
    agent: str | None = None,
    mask: Redactor | None = None,
) -> list[Alert]:
    if isinstance(place, Remote):
        wanted = {key: value for key, value in (("run", run), ("agent", agent)) if value}
        wanted["masked"] = str(mask is not None).lower()
        return list(place.get("alerts", resolved=str(resolved).lower(), **wanted))
    listed = alert_requests.listed(place, resolved=resolved, run=run, agent=agent)
    return list(mask.throughout(listed)) if mask else listed


def _carry_out(
    deed: Operation, alert: int, db: Path, config: Path | None, url: str | None, **given: str | None
) -> Alert:
    given["by"] = given["by"] or getpass.getuser()
    refused = (TriageError, RefusedError, msgspec.ValidationError)
    with working_on(db, url, absent=(NoSuchAlertError,), refused=refused) as place:
        request = msgspec.convert(given, alert_requests.Request)
        if isinstance(place, Remote):
            done = place.post(f"alerts/{alert}/{deed}", json=given)
        else:
            engine = Engine(place.session(), _rules(config))
            done = alert_requests.carry_out(engine, place, deed, alert, request)
        return dict(redactor_of(place, config).throughout(done))


def _rules(config: Path | None) -> list[Rule]:
    """A broken policy file that nobody named must not keep an operator from taking an alert."""
    try:
        return rules_of(PolicyFile(config))
    except PolicyError:
        if config:
            raise
        return load_rules()
