"""The `runwatch` command. It imports its commands only once the interpreter is set up for that."""

import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from runwatch.cli.startup import load_libraries

if TYPE_CHECKING:
    from typer import Typer

    app: Typer


def main() -> None:
    # As an exception, a termination runs the same clean-up as Ctrl-C.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    with suppress(AttributeError):
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    load_libraries()
    from runwatch.cli.commands import run

    run(sys.argv[1:])


def __getattr__(name: str) -> "Typer":
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from runwatch.cli.commands import app

    return app
