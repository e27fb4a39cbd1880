"""All of runwatch's SQL, in a folder for each package and a file for each subject.

`alerts/add` is the statement under the line `-- name: add` in one of the files in `alerts/`.
Rules and migrations are whole files, and are read by `alerts.rules` and `store.database`.
"""

import re
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parent


@cache
def sql(name: str) -> str:
    """`{folder/name}` in a statement stands for the text of that statement."""
    folder, _, statement = name.partition("/")
    text = statements(folder)[statement]
    return re.sub(r"\{([a-z]+/[a-z_]+)\}", lambda included: sql(included[1]), text)


@cache
def statements(folder: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for path in sorted((FOLDER / folder).glob("*.sql")):
        _, *parts = re.split(r"(?m)^-- name: (\w+)\n", path.read_text(encoding="utf-8"))
        for name, text in zip(parts[::2], parts[1::2], strict=True):
            if name in found:
                raise ValueError(f"{path}: there is already a statement named {folder}/{name}")
            found[name] = text.rstrip() + "\n"
    return found
