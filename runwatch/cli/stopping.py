"""Stop an agent or a run from a terminal."""

import typer


def add_commands(app: typer.Typer) -> None:
    pass
