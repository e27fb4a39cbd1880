"""Watch the kernel's connection table."""

import typer


def add_commands(app: typer.Typer) -> None:
    pass
