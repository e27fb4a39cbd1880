"""Set here-documents aside before a script is parsed.

The Bash grammar ends one at any line that starts with its delimiter, allows only one to a line, and
fails on one that was cut.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

_OPERATOR = re.compile(rb"""(?<!<)<<-?+[ \t]*+((?:'[^'\n]*+'|"[^"\n]*+"|[^\s;&|<>()'"`])++)""")
_LINE_END = re.compile(rb"(?<!\\)\n|\Z")


class Heredoc(NamedTuple):
    text: str
    expands: bool
    written_at: int  # the offset of its `<<` in the whole script


def set_aside(source: bytes, excluded: Collection[int]) -> tuple[bytes, dict[int, Heredoc]]:
    """The script without their bodies, and each by the offset of its `<<` in that.

    Only the parser can tell that a `<<` is in a string, a comment or a sum. Those are `excluded`.
    """
    kept, found = bytearray(), {}
    at = copied = 0
    while first := _OPERATOR.search(source, at):
        line_end = _LINE_END.search(source, first.end())
        body = at = line_end.end() if line_end else len(source)
        for operator in _OPERATOR.finditer(source, first.start(), body):
            if operator.start() not in excluded:
                delimiter = _delimiter(operator)
                end, after = _closing_line(source, delimiter, at)
                text = source[at:end].decode(errors="replace")
                heredoc = Heredoc(text, delimiter == operator[1], operator.start())
                found[len(kept) + operator.start() - copied], at = heredoc, after
        kept += source[copied:body]
        copied = at
    return bytes(kept) + source[copied:], found


def unclosed(source: bytes) -> list[int]:
    """The offset of each `<<` whose delimiter is on no line by itself."""
    lines = {line.strip() for line in source.splitlines()}
    return [it.start() for it in _OPERATOR.finditer(source) if _delimiter(it) not in lines]


def _delimiter(operator: re.Match[bytes]) -> bytes:
    return operator[1].translate(None, b"'\"\\")


def _closing_line(source: bytes, delimiter: bytes, at: int) -> tuple[int, int]:
    while at < len(source) and (match := source.find(delimiter, at)) >= 0:
        start = max(source.rfind(b"\n", at, match) + 1, at)
        at = source.find(b"\n", match) + 1 or len(source)
        if source[start:at].strip() == delimiter:
            return start, at
    return len(source), len(source)
