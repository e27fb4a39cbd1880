"""`runwatch rehearse`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from runwatch import words
from runwatch.alerts.rules import load_rules
from runwatch.cli.options import AsJson, CommandError, Config
from runwatch.cli.output import print_json, print_table, say, warn
from runwatch.policy.file import PolicyFile

if TYPE_CHECKING:
    from runwatch.rehearsal.scorecard import Scorecard

commands = typer.Typer()


def _file_option(name: str, text: str) -> Any:
    return typer.Option(name, metavar="FILE", dir_okay=False, help=text)


@commands.command()
def rehearse(
    config: Config = None,
    seed: Annotated[int, typer.Option("--seed", min=0, help="The first seed.")] = 1,
    seeds: Annotated[int, typer.Option("--seeds", min=1, help="How many seeds to play.")] = 1,
    commands: Annotated[
        Path | None,
        _file_option("--commands", "Commands for ordinary agents: JSON lines, or one a line."),
    ] = None,
    save: Annotated[
        Path | None, _file_option("--save", "Write the first seed's runs with incidents here.")
    ] = None,
    save_ordinary: Annotated[
        Path | None, _file_option("--save-ordinary", "Write the first seed's ordinary runs here.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Play synthetic incidents and ordinary runs against the policy, and print a scorecard."""
    from runwatch.rehearsal.commands import CommandsError, read_commands
    from runwatch.rehearsal.runner import Rehearsal, built_in_policy
    from runwatch.rehearsal.scorecard import sum_up

    file = PolicyFile(config)
    policy = built_in_policy() if file.policy is None else file.policy
    try:
        trajectories = read_commands(commands) if commands else []
    except CommandsError as error:
        raise typer.BadParameter(words.visible(str(error)), param_hint="--commands") from None
    named = [path.resolve() for path in (file.path, commands, save, save_ordinary) if path]
    if len(set(named)) < len(named):
        raise typer.BadParameter(
            "the policy, the commands and each saved file must be different files"
        )

    def observe(playing: int, purpose: str, events: Sequence[dict[str, Any]]) -> None:
        runs = "ordinary runs" if purpose == "ordinary" else "runs with incidents"
        warn(f"seed {playing} ({playing - seed + 1} of {seeds}): {runs}, {len(events):,} events")
        if playing == seed and (path := save_ordinary if purpose == "ordinary" else save):
            _save(events, path)
            if purpose == "incidents" and file.policy and policy.canaries:
                warn(f"{path} holds a canary's token: keep it as you keep the policy's secrets")

    rehearsal = Rehearsal(policy, load_rules(policy), trajectories, observe=observe)
    outcomes, ordinary = [], []
    for each in range(seed, seed + seeds):
        outcomes += rehearsal.incidents(each)
        ordinary += rehearsal.ordinary(each)
    name = "the built-in policy" if file.policy is None else str(file.path)
    card = sum_up(policy, name, rehearsal.hours, outcomes, ordinary, rehearsal.faults)
    if as_json:
        print_json(msgspec.to_builtins(card))
    else:
        _print(card)
    if not card.passed:
        raise typer.Exit(1)


def _save(events: Sequence[dict[str, Any]], path: Path) -> None:
    try:
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(msgspec.json.Encoder().encode_lines(events))
    except OSError as error:
        raise CommandError(f"{path}: {error.strerror}") from None


def _print(card: "Scorecard") -> None:
    from runwatch.rehearsal import report

    for line in (*report.heading(card), ""):
        say(line)
    print_table(report.INCIDENT_COLUMNS, report.incident_rows(card))
    say("")
    say(report.ordinary_summary(card))
    if card.false_alarms:
        print_table(report.ALARM_COLUMNS, report.alarm_rows(card))
    for line in ("", *report.findings(card), report.verdict(card)):
        say(line)
