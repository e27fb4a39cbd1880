"""Set here-documents aside before a script is parsed.

The Bash grammar ends one at any line that starts with its delimiter, allows only one to a line, and
fails on one that was cut.
"""

import re
from bisect import bisect_left
from collections.abc import Collection
from typing import NamedTuple

_OPERATOR = re.compile(rb"""(?<!<)<<-?+[ \t]*+((?:'[^'\n]*+'|"[^"\n]*+"|[^\s;&|<>()'"`])++)""")
_LINE_END = re.compile(rb"(?<!\\)\n|\Z")


class Heredoc(NamedTuple):
    text: str
    expands: bool


def set_aside(source: bytes, excluded: Collection[int]) -> tuple[bytes, dict[int, Heredoc]]:
    """The script with each body blanked, and the bodies by the offset of their `<<`.

    Only the parser can tell that a `<<` is in a string, a comment or a sum. Those are `excluded`.
    """
    if b"<<" not in source:
        return source, {}
    lines, blanked, found = _line_spans(source), bytearray(source), {}
    at, line_end, start = 0, -1, 0
    while operator := _OPERATOR.search(blanked, at):
        at, written = operator.end(), bytes(operator[1])
        if operator.start() in excluded:
            continue
        if at > line_end and (newline := _LINE_END.search(source, at)):
            line_end, start = newline.start(), newline.end()
        delimiter = written.translate(None, b"'\"\\")
        ends = lines.get(delimiter, [])
        if (index := bisect_left(ends, (start, 0))) < len(ends):
            end, after = ends[index]
        elif excluded:
            continue  # in a script that has shifts, this is one more
        else:
            end = after = len(source)
        text = source[start:end].decode(errors="replace")
        found[operator.start()] = Heredoc(text, expands=delimiter == written)
        blanked[start:after], start = b" " * (after - start), after
    return bytes(blanked), found


def _line_spans(source: bytes) -> dict[bytes, list[tuple[int, int]]]:
    spans: dict[bytes, list[tuple[int, int]]] = {}
    start = 0
    for line in source.splitlines(keepends=True):
        spans.setdefault(line.strip(), []).append((start, start + len(line)))
        start += len(line)
    return spans
