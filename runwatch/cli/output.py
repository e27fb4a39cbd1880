"""Print results and warnings, with control characters in stored text made visible."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len

from runwatch import words

# A longer cell is printed whole, but does not widen its column.
WIDEST_COLUMN = 80


def say(text: str) -> None:
    print(words.visible(text))


def warn(text: str) -> None:
    print("\n".join(map(words.visible, text.split("\n"))), file=sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(value))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    lines = [[_cell(value) for value in row] for row in (columns, *rows)]
    widths = [min(WIDEST_COLUMN, max(map(cell_len, column))) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (
            cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)
        )
        print("  ".join(cells).rstrip())


def moment(rfc_3339: str) -> str:
    return rfc_3339[:19].replace("T", " ")


def _cell(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return "-" if value is None else words.visible(text)
