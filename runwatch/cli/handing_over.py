"""Write and accept handovers from a terminal."""

import typer


def add_commands(app: typer.Typer) -> None:
    pass
