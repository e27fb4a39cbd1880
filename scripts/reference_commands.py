"""The table in docs/commands.md, from the commands' own help texts."""

import re
from typing import Any

import typer

from runwatch.cli import app

# The page describes these once, above the table.
_SHARED = ("--db", "--config", "--url")


def command_table() -> str:
    group: Any = typer.main.get_command(app)
    lines = ["| Command | Purpose | Options |", "|---|---|---|"]
    for name, command in group.commands.items():
        arguments = [each.metavar for each in command.params if each.param_type_name == "argument"]
        flags = (flag for each in command.params for flag in each.opts if flag.startswith("--"))
        options = " ".join(f"`{flag}`" for flag in flags if flag not in _SHARED)
        purpose = re.split(r"(?<=\.)\s", command.help)[0]  # the first sentence
        lines.append(f"| `{' '.join(['runwatch', name, *arguments])}` | {purpose} | {options} |")
    return "\n".join(lines)
