"""The commands, and the exit status of each kind of failure."""

import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from runwatch.api.access import AccessError
from runwatch.cli import (
    alerts,
    archive,
    check,
    console,
    handover,
    imports,
    probe,
    rehearse,
    sensor,
    serve,
    stops,
)
from runwatch.cli.options import CommandError
from runwatch.cli.output import warn
from runwatch.consumers.kafka.errors import ClusterError
from runwatch.policy.loader import PolicyError
from runwatch.store.database import StoreError
from runwatch.store.readonly import QueryError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(serve.serve)
app.command()(serve.demo)
app.command("import")(imports.import_files)
app.command()(console.query)
app.command()(console.status)
app.command()(alerts.alerts)
app.command("alert")(alerts.show)
app.command()(alerts.ack)
app.command()(alerts.snooze)
app.command()(alerts.resolve)
app.command("note")(alerts.add_note)
stops.add_commands(app)
handover.add_commands(app)
app.command()(check.check)
probe.add_commands(app)
sensor.add_commands(app)
app.command()(rehearse.rehearse)
archive.add_commands(app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"runwatch {version('runwatch')}")
        raise typer.Exit


@app.callback()
def _runwatch(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """A live monitor for long AI-agent eval runs."""


def run(arguments: Sequence[str]) -> None:
    """Always ends by raising SystemExit."""
    try:
        app(list(arguments), prog_name="runwatch")
    except (PolicyError, AccessError) as error:
        warn(f"runwatch: {error}")
        sys.exit(2)
    except (CommandError, StoreError, QueryError, ClusterError) as error:
        warn(f"runwatch: {error}")
        sys.exit(1)
