"""runwatch archive, restore and backup."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from runwatch import words
from runwatch.archive.selection import Outcome
from runwatch.cli.backend import connect
from runwatch.cli.options import AsJson, CommandError, Config, Db, Url
from runwatch.cli.output import moment, print_json, print_table, say
from runwatch.operations import archive as api
from runwatch.store.archived import restore_command
from runwatch.store.database import DEFAULT_DATABASE

commands = typer.Typer()

Runs = Annotated[list[str] | None, typer.Argument(metavar="[RUN]...")]
Folder = Annotated[
    Path | None,
    typer.Option(help="The archive, in place of the policy's. Only while no server is running."),
]


@commands.command()
def archive(
    runs: Runs = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Every finished run this old, such as 30d.")
    ] = None,
    silent_for: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="A run with no end is finished after this much silence."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would move.")] = False,
    listing: Annotated[bool, typer.Option("--list", help="Show what is archived.")] = False,
    verifying: Annotated[
        bool, typer.Option("--verify", help="Check that every archived file is there, unchanged.")
    ] = False,
    folder: Folder = None,
    as_json: AsJson = False,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
) -> None:
    """Move finished runs to Parquet. Their alerts, totals and first-seen history stay."""
    if (listing or verifying) and (runs or older_than):
        raise typer.BadParameter("--list and --verify take no run and no age")
    write = not (listing or verifying or dry_run)
    with connect(db, url, config, write=write, folder=None if listing else folder) as backend:
        if listing:
            _print_parts(backend.call(api.list_archive), as_json)
        elif verifying:
            outcomes = backend.call(api.verify)
            _report(outcomes, as_json, "nothing is archived")
            if any(outcome["done"] == "damaged" for outcome in outcomes):
                raise typer.Exit(1)
        else:
            ages = {"older_than": older_than, "silent_for": silent_for}
            _report(backend.call(api.archive, runs=runs, dry_run=dry_run, **ages), as_json)


@commands.command()
def restore(
    runs: Runs = None,
    unattributed: Annotated[
        bool, typer.Option("--unattributed", help="Restore rejects, and events of no run.")
    ] = False,
    folder: Folder = None,
    as_json: AsJson = False,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
) -> None:
    """Bring archived runs back into the database. This raises no alert."""
    with connect(db, url, config, write=True, folder=folder) as backend:
        _report(backend.call(api.restore, runs=runs, unattributed=unattributed), as_json)


@commands.command()
def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", dir_okay=False)],
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it is there.")] = False,
    as_json: AsJson = False,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
) -> None:
    """Write a verified copy of the database, whether or not a server is using it."""
    if file.resolve() == db.resolve() or Path(f"{file}.wal").exists():
        raise CommandError(f"{file} is a database in use; give the backup another name")
    if file.exists() and not force:
        raise CommandError(f"{file} is there already; --force replaces it")
    if not file.absolute().parent.is_dir():
        raise CommandError(f"there is no folder {file.parent}")
    with connect(db, url, config) as backend:
        made = backend.back_up(file)
    if as_json:
        print_json({"file": str(file), **msgspec.to_builtins(made)})
    else:
        say(f"{file}: {words.counted(made.events, 'event')}, {words.size(made.bytes)}, verified")


def _print_parts(parts: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        print_json(parts)
    elif not parts:
        say("nothing is archived")
    else:
        rows = (
            (p["run"] or "(no run)", p["state"], moment(p["archived"]), f"{p['events']:,}",
             words.size(p["bytes"]), p["folder"])
            for p in parts
        )  # fmt: skip
        print_table(("run", "state", "archived (UTC)", "events", "size", "folder"), rows)


def _report(outcomes: list[Any], as_json: bool, if_none: str = "no run is that old") -> None:
    # By age, what belongs to no run is always tried, and is left out if there was nothing.
    shown = [each for each in outcomes if each["run"] is not None or each["done"] != "left"]
    if as_json:
        print_json(shown)
        return
    for outcome in msgspec.convert(shown, list[Outcome]):
        say(f"{outcome.run or '(no run)'}: {_describe(outcome)}")
    if not shown:
        say(if_none)


def _describe(outcome: Outcome) -> str:
    events = words.counted(outcome.events, "event")
    if outcome.done == "archived":
        return (
            f"{events} moved to {outcome.folder} ({words.size(outcome.bytes or 0)}, verified); "
            f"to undo: {restore_command(outcome.run)}"
        )
    if outcome.done == "whole":
        return f"{events}, verified"
    if outcome.done == "damaged":
        return f"DAMAGED: {outcome.reason}"
    if outcome.done == "due":
        return f"{events} would move to {outcome.folder}"
    return f"{events} brought back" if outcome.done == "restored" else f"left, as {outcome.reason}"
