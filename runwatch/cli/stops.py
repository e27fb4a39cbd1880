"""Stop an agent or a run from a terminal."""

import getpass
import sys
import time
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from runwatch.alerts.engine import Engine
from runwatch.alerts.rules import rules_of
from runwatch.alerts.triage import NoSuchAlertError
from runwatch.cli.options import AsJson, By, Config, Db, Id, Url
from runwatch.cli.output import moment, print_json, print_table, say, warn
from runwatch.cli.remote import RefusedError, Remote, reached, working_on
from runwatch.monitor import alert_requests
from runwatch.policy.file import PolicyFile
from runwatch.policy.model import Policy
from runwatch.stops import decisions
from runwatch.stops.states import STUCK, UNDER_WAY, decisions_of, subject_of
from runwatch.store.database import DEFAULT_DATABASE, Database
from runwatch.store.readonly import plain

POLL_S = 0.2

AlertId = Annotated[
    int | None,
    typer.Argument(metavar="[ALERT]", min=1, max=2**62, help="The alert that it is about."),
]
Reason = Annotated[str, typer.Option(help="Why, for the next shift.")]
Run = Annotated[str | None, typer.Option(help="The run; without --agent, all of it.")]
Agent = Annotated[str | None, typer.Option(help="One agent of the run.")]
Place = Database | Remote
Told = dict[str, Any]

_working_on = partial(
    working_on,
    absent=(decisions.NotFoundError, NoSuchAlertError),
    refused=(decisions.DecisionError, RefusedError),
)


def add_commands(app: typer.Typer) -> None:
    app.command()(stop)
    app.command("continue")(let_continue)
    app.command()(stopped)
    app.command("decisions")(list_decisions)


def stop(
    reason: Reason,
    alert: AlertId = None,
    run: Run = None,
    agent: Agent = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    wait: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="How long to wait for it to end.")
    ] = 30,
    by: By = None,
    as_json: AsJson = False,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
) -> None:
    """Stop an alert's agent, or the agent or run that is named. Exits 0 once it has ended."""
    if not reason.strip():
        raise typer.BadParameter("give a reason, which the next shift will read")
    with _working_on(db, url) as place:
        run, agent = _target(place, alert, run, agent)
    if not yes:
        _ask_first(run, agent)
    with _working_on(db, url) as place:
        told = _decide(place, config, "stop", run, agent, alert, by, reason)
        if told["repeated"]:
            warn("this stop had already been asked for")
        if isinstance(place, Remote):
            told = _followed(place, told, wait)
        else:
            warn("no monitor is running on this database: the stop goes out once one is")
    _report(told, as_json)
    if told["state"] not in ("confirmed", "ended"):
        raise typer.Exit(1)


def let_continue(
    reason: Reason,
    alert: AlertId = None,
    run: Run = None,
    agent: Agent = None,
    by: By = None,
    as_json: AsJson = False,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
) -> None:
    """Record that an agent or a run may go on, and withdraw its stop if one is pending."""
    with _working_on(db, url) as place:
        run, agent = _target(place, alert, run, agent)
        told = _decide(place, config, "continue", run, agent, alert, by, reason)
        others = _listed(place, config, run=run, agent=agent)
    _report(told, as_json)
    for other in others:
        if other["state"] in (*UNDER_WAY, *STUCK):
            subject = subject_of(other["run"], other["agent"])
            warn(f"the stop of {subject} still stands: it is decision {other['id']}")
    earlier = [other for other in others if other["agent"] == agent and other["id"] < told["id"]]
    if earlier and earlier[0]["state"] in ("withdrawn", "confirmed"):
        warn(f"its stop, decision {earlier[0]['id']}: {earlier[0]['says']}")


def stopped(
    decision: Id,
    reason: Annotated[str, typer.Option(help="What you did, or saw.")],
    by: By = None,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
) -> None:
    """Mark a stop as confirmed, by its decision's id, once you have ended the thing by hand."""
    who = by or getpass.getuser()
    with _working_on(db, url) as place:
        if isinstance(place, Remote):
            told = place.post(f"decisions/{decision}/confirm", json={"by": who, "reason": reason})
        else:
            engine, now = Engine(place.session(), rules_of(PolicyFile(config))), datetime.now(UTC)
            decisions.vouch(place.session(), engine, _policy(config), decision, who, reason, now)
            [told] = _listed(place, config, decision_id=decision)
    _report(told, as_json=False)


def list_decisions(
    run: Annotated[str | None, typer.Option(help="Only this run's.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only those that touch this agent.")] = None,
    as_json: AsJson = False,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
) -> None:
    """List what was stopped or left to continue, newest first, and where each stop stands."""
    with reached(db, url) as place:
        listed = _listed(place, config, run=run, agent=agent)
    if as_json:
        print_json(listed)
        return
    print_table(
        ("id", "decided (UTC)", "state", "run", "agent", "alert", "by", "reason"),
        (
            (d["id"], moment(d["decided"]), d["state"], d["run"], d["agent"] or "(all)", d["alert"],
             d["who"], d["reason"])
            for d in listed
        ),
    )  # fmt: skip
    for told in listed:
        if told["state"] in STUCK:
            _report(told, as_json=False)


def _target(
    place: Place, alert: int | None, run: str | None, agent: str | None
) -> tuple[str, str | None]:
    """An alert stands for its agent only if it has just one. Nothing is ever widened by default."""
    if run is not None:
        return run, agent
    if alert is None:
        raise typer.BadParameter("give an alert's id, or --run with or without --agent")
    if isinstance(place, Remote):
        story = place.get(f"alerts/{alert}")
    else:
        story = alert_requests.told(place, alert, ())
    members = story["members"] or [story]
    found = {(m["run"], m["agent"]) for m in members if m["run"] and agent in (None, m["agent"])}
    is_whole = agent is not None or members[0].get("total", 1) == len(members)
    if len(found) == 1 and is_whole and (only := found.pop())[1]:
        return only
    raise typer.BadParameter(
        f"alert {alert} is not about {'exactly one agent' if agent is None else f'agent {agent}'}; "
        f"see runwatch alert {alert}, then add --run, with --agent unless the whole run is meant"
    )


def _has_terminal() -> bool:
    return sys.stdin.isatty()


def _ask_first(run: str, agent: str | None) -> None:
    if not _has_terminal():
        raise typer.BadParameter("there is no terminal to ask at; add --yes")
    subject = f"ALL of run {run}" if agent is None else subject_of(run, agent)
    warn(f"This stops {subject}, and cannot be undone.")
    typer.confirm("Stop it?", abort=True, err=True)


def _decide(
    place: Place,
    config: Path | None,
    decision: Literal["stop", "continue"],
    run: str,
    agent: str | None,
    alert: int | None,
    by: str | None,
    reason: str,
) -> Told:
    who = getpass.getuser() if by is None else by
    if isinstance(place, Remote):
        asked = {"decision": decision, "run": run, "agent": agent, "alert": alert}
        return dict(place.post("decisions", json={**asked, "by": who, "reason": reason}))
    engine, now = Engine(place.session(), rules_of(PolicyFile(config))), datetime.now(UTC)
    made = decisions.Decision(decision, run, agent, alert, who, reason)
    recorded, repeated = decisions.decide(place.session(), engine, _policy(config), made, now)
    return {**_listed(place, config, decision_id=recorded)[0], "repeated": repeated}


def _followed(server: Remote, told: Told, wait_s: float) -> Told:
    deadline, said = time.monotonic() + wait_s, None
    while told["state"] in UNDER_WAY and time.monotonic() < deadline:
        if told["says"] != said:
            warn(said := told["says"])
        time.sleep(POLL_S)
        told |= server.get(f"decisions/{told['id']}")
    return told


def _listed(place: Place, config: Path | None, **filters: Any) -> list[Told]:
    if isinstance(place, Remote):
        return list(place.get("decisions", **filters))
    with place.reading() as session:
        rows = decisions_of(session, datetime.now(UTC), _policy(config), **filters)
    return [plain(row) for row in rows]


def _policy(config: Path | None) -> Policy:
    return PolicyFile(config).policy or Policy()


def _report(told: Told, as_json: bool) -> None:
    if as_json:
        print_json(told)
    else:
        say(f"decision {told['id']}, {subject_of(told['run'], told['agent'])}: {told['says']}")
