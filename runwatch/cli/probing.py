"""Test a boundary from inside, and make canaries."""

import typer


def add_commands(app: typer.Typer) -> None:
    pass
