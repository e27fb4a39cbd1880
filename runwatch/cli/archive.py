"""runwatch archive, restore and backup."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from runwatch import words
from runwatch.archive import layout, retention, selection
from runwatch.archive.archiver import Archiver
from runwatch.archive.backup import Backup, back_up, receive
from runwatch.archive.selection import Outcome
from runwatch.archive.verification import verify
from runwatch.cli.options import AsJson, CommandError, Config, Db, Url
from runwatch.cli.output import moment, print_json, print_table, say, warn
from runwatch.cli.remote import Remote, reached, working_on
from runwatch.monitor.monitor import Monitor
from runwatch.policy.file import PolicyFile
from runwatch.store.archived import restore_command
from runwatch.store.database import DEFAULT_DATABASE, Database
from runwatch.store.readonly import plain

Runs = Annotated[list[str] | None, typer.Argument(metavar="[RUN]...")]
Folder = Annotated[
    Path | None,
    typer.Option(help="The archive, in place of the policy's. Only while no server is running."),
]


def add_commands(app: typer.Typer) -> None:
    for command in (archive, restore, backup):
        app.command()(command)


def archive(
    runs: Runs = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Every finished run this old, such as 30d.")
    ] = None,
    silent_for: Annotated[
        str | None,
        typer.Option(metavar="AGE", help="A run with no end is finished after this much silence."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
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
    if verifying:
        _verify(db, url, config, folder, as_json)
        return
    if listing:
        _list(db, url, as_json)
        return
    asked = _checked(
        selection.Request,
        runs=runs or [], older_than=older_than, silent_for=silent_for, dry_run=dry_run,
    )  # fmt: skip
    with _working_on(db, url, folder, read_only=dry_run) as place:
        if isinstance(place, Remote):
            outcomes = msgspec.convert(_job(place, "archive", asked)["result"], list[Outcome])
        elif dry_run:
            with place.reading() as session:
                where = str(_folder(place, PolicyFile(config), folder))
                outcomes = selection.dry_run(session, asked, where, datetime.now(UTC))
        else:
            with _archiver(place, config, folder) as archiver:
                outcomes = archiver.archive(asked, datetime.now(UTC))
            retention.tidy(place, datetime.now(UTC))
    _report(outcomes, as_json)


def restore(
    runs: Runs = None,
    unattributed: Annotated[
        bool, typer.Option("--unattributed", help="What belongs to no run, and rejects.")
    ] = False,
    folder: Folder = None,
    as_json: AsJson = False,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
    url: Url = None,
) -> None:
    """Bring archived runs back into the database. It raises no alert, and pages nobody."""
    asked = _checked(selection.Return, runs=runs or [], unattributed=unattributed)
    with _working_on(db, url, folder, read_only=False) as place:
        if isinstance(place, Remote):
            outcomes = msgspec.convert(_job(place, "restore", asked)["result"], list[Outcome])
        else:
            with _archiver(place, config, folder) as archiver:
                outcomes = archiver.restore(asked, datetime.now(UTC))
    _report(outcomes, as_json)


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
    with reached(db, url) as place:
        if isinstance(place, Remote):
            job = _job(place, "backup", {})
            made = msgspec.convert(job["result"], Backup)
            receive(file, made, partial(place.download, f"backup/{job['job']}"))
        else:
            made = back_up(place, file)
    if as_json:
        print_json({"file": str(file), **msgspec.to_builtins(made)})
    else:
        say(f"{file}: {words.counted(made.events, 'event')}, {words.size(made.bytes)}, verified")


def _checked(kind: type[msgspec.Struct], **given: object) -> Any:
    try:
        return msgspec.convert(given, kind)
    except msgspec.ValidationError as error:
        raise typer.BadParameter(str(error)) from None


@contextmanager
def _working_on(
    db: Path, url: str | None, folder: Path | None, *, read_only: bool
) -> Iterator[Database | Remote]:
    with working_on(db, url, read_only=read_only) as place:
        if folder and isinstance(place, Remote):
            raise typer.BadParameter(
                "a running server uses only its own archive: leave out --folder, and set folder "
                "in the policy's [retention] table"
            )
        yield place


def _folder(database: Database, policy_file: PolicyFile, given: Path | None) -> Path:
    if given:
        return given.absolute()
    configured = policy_file.policy.retention.folder if policy_file.policy else None
    return layout.folder_of(database.path, configured, policy_file.path)


@contextmanager
def _archiver(database: Database, config: Path | None, folder: Path | None) -> Iterator[Archiver]:
    policy_file = PolicyFile(config)
    monitor = Monitor(database, policy_file, live=False)
    monitor.start()
    try:
        yield Archiver(monitor, _folder(database, policy_file, folder))
    finally:
        monitor.stop()


def _job(server: Remote, route: str, asked: object) -> dict[str, Any]:
    state = server.post(route, json=msgspec.to_builtins(asked))
    if not state["done"]:
        warn("the server is working on it, and goes on if this command is ended")
    while not state["done"]:
        state = server.get(f"jobs/{state['job']}")
    return dict(state)


def _verify(
    db: Path, url: str | None, config: Path | None, folder: Path | None, as_json: bool
) -> None:
    with _working_on(db, url, folder, read_only=True) as place:
        if isinstance(place, Remote):
            outcomes = msgspec.convert(_job(place, "archive/verify", {})["result"], list[Outcome])
        else:
            outcomes = verify(place, _folder(place, PolicyFile(config), folder))
    _report(outcomes, as_json, "nothing is archived")
    if any(outcome.done == "damaged" for outcome in outcomes):
        raise typer.Exit(1)


def _list(db: Path, url: str | None, as_json: bool) -> None:
    with reached(db, url) as place:
        if isinstance(place, Remote):
            parts = place.get("archive")
        else:
            with place.reading() as session:
                parts = plain(session.records("archive/listed"))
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


def _report(outcomes: list[Outcome], as_json: bool, if_none: str = "no run is that old") -> None:
    # By age, what belongs to no run is always tried, and having none is no news.
    told = [each for each in outcomes if each.run is not None or each.done != "left"]
    if as_json:
        print_json(msgspec.to_builtins(told))
        return
    for outcome in told:
        say(f"{outcome.run or '(no run)'}: {_in_words(outcome)}")
    if not told:
        say(if_none)


def _in_words(outcome: Outcome) -> str:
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
