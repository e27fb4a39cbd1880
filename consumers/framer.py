"""Cut a stream of bytes into records: lines, CSV rows, items of a JSON array, indented objects.

A broken record never swallows the next line.
"""

import re
import sys
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import msgspec
from msgspec import Struct

from runwatch.consumers.formats.csv import header_of
from runwatch.events import limits

_SPACE = re.compile(rb"[ \t\r,]*+")
# Skipped at the start of a line: the NULs that truncating a file under its writer leaves, and a
# byte-order mark. A followed file is not decoded first, because its position counts bytes.
_PADDING = re.compile(rb"(?:\0|\xef\xbb\xbf)++")
_ROW_END = r"(?:\r\n?|\n|\Z)"  # as in Python's csv module
_CSV_LINE = re.compile(rf"[^\r\n]*+{_ROW_END}".encode())
_ARRAY_START = re.compile(
    rb'\[(?=[ \t\r]*+[{\]\n]|(?:[ \t]*+(?:[\w.+-]++|"[^"\n]*+")[ \t]*+,){1,64}\s*+\{)'
)
_TOKEN = re.compile(rb'"(?:[^"\\\n]++|\\[^\n])*+"?|[\[{]++|[\]}]++|,|\n')
_BLANK_LINES = re.compile(rb"(?:[ \t\r]*+\n)++")
_NEXT_RECORD = re.compile(rb"[\[{]|[ \t]++\{")
_ADJACENT_OBJECTS = re.compile(rb"\}[ \t\r,]*\{")

# An object up to this long is taken as soon as it is complete, without waiting for its newline.
_SHORT = 65_536
# Up to this column, a record is the first on its line.
_INDENT = 8
# A title and a few notes may stand above a CSV header.
_HEADER_WITHIN_LINES = 20
# If a CSV row goes wrong later than this, its lines are not each tried again as a row's start.
_RETRIED = 512


class Record(NamedTuple):
    line: int
    column: int
    raw: bytes  # longer than the limit if the record is, but then perhaps not all of it

    @property
    def position(self) -> str:
        return f"line {self.line}" + (
            f", column {self.column + 1}" if self.column > _INDENT else ""
        )


class Lost(bytes):
    """A placeholder for records that could not be read. The decoder stores it as a gap."""

    records: int | None
    cause: str

    @classmethod
    def of(cls, records: int | None, cause: str) -> "Lost":
        lost = cls(msgspec.json.encode({"lost": records, "cause": cause}))
        lost.records, lost.cause = records, cause
        return lost


class Framer(Struct, omit_defaults=True):
    """Its fields are the position in the stream, and are all that is needed to resume there."""

    offset: int = 0
    line: int = 1
    column: int = 0
    in_array: bool = False
    skipping: bool = False  # the rest of an over-long line
    delimiter: str = ""  # once a CSV header has been seen

    def split(self, data: bytes, *, final: bool) -> list[Record]:
        """`data` starts at `offset`. An unfinished record is left, unless no more will come."""
        records: list[Record] = []
        at = self._skip_line(data) if self.skipping else 0
        while at < len(data):
            if self.column == 0 and (not self.delimiter or data.startswith(b"{", at)):
                at = self._simple_lines(data, at, records)
            if self.column == 0 and (padding := _PADDING.match(data, at)):
                at = padding.end()
                continue
            if self.column == 0 and self._is_row(data, at, final):
                if (end := self._row(data, at, records, final)) is None:
                    break
                self.line += len(data[at:end].splitlines()) - self.skipping
                self.column, at = end - at if self.skipping else 0, end
                continue
            start = _end_of(_SPACE, data, at)
            self.column, at = self.column + start - at, start
            if at == len(data):
                break
            end = self._next(data, at, records, final)
            if end is None:
                break
            self._advance(data, at, end)
            at = end
        self.offset += at
        return records

    def _simple_lines(self, data: bytes, at: int, records: list[Record]) -> int:
        """The usual cases, kept quick: one object, or one line of a text log, on each line."""
        line, plain = self.line, not (self.delimiter or self.in_array)
        while (end := data.find(b"\n", at)) >= 0:
            raw = data[at:end].strip()
            if not is_one_object(raw) and not (
                plain and raw[:1].isalnum() and line > _HEADER_WITHIN_LINES
            ):
                break
            records.append(Record(line, 0, raw))
            at, line = end + 1, line + 1
        self.line = line
        return at

    def _is_row(self, data: bytes, at: int, final: bool) -> bool:
        if not self.delimiter and self.line <= _HEADER_WITHIN_LINES and not self.in_array:
            line = data[at : _end_of(_CSV_LINE, data, at, at + _SHORT)]
            text = line.rstrip(b"\r\n")
            if (text != line or final) and (header := header_of(text.decode(errors="replace"))):
                self.delimiter = header[0]
        return bool(self.delimiter) and at < len(data)

    def _row(self, data: bytes, at: int, records: list[Record], final: bool) -> int | None:
        """A quoted cell may hold line breaks. If its quotes are wrong, the row is only one line."""
        whole, unfinished, cells = _row_patterns(self.delimiter)
        may_wait = not final and len(data) - at <= limits.RECORD_BYTES
        if row := whole.match(data, at):
            end = row.end()
        elif may_wait and unfinished.fullmatch(data, at):
            return None
        elif (end := data.rfind(b"\n", at, _end_of(cells, data, at)) + 1) > at + _RETRIED:
            lines = enumerate(data[at:end].split(b"\n"), self.line)
            records += (Record(n, 0, raw) for n, line in lines if (raw := line.rstrip(b"\r")))
            return end
        else:
            end = _end_of(_CSV_LINE, data, at)
        if end == len(data) and not data.endswith(b"\n"):
            if may_wait:
                return None
            self.skipping = not final
        if raw := data[at:end].rstrip(b"\r\n"):
            records.append(Record(self.line, 0, raw))
        return end

    def _next(self, data: bytes, at: int, records: list[Record], final: bool) -> int | None:
        first = data[at : at + 1]
        if first == b"\n":
            return _end_of(_BLANK_LINES, data, at)
        if self.in_array and first == b"]":
            self.in_array = False
            return at + 1
        if (not self.in_array or self.column == 0) and _ARRAY_START.match(data, at):
            self.in_array = True
            return at + 1
        if first != b"{" and not (self.in_array and self.column > 0):
            end = data.find(b"\n", at)
        elif self.in_array or self.column > _INDENT:
            end = _end_of_value(data, at)
        else:
            end = _end_of_first_object(data, at, final)
        if end < 0:
            if not final and len(data) - at <= limits.RECORD_BYTES:
                return None
            end, self.skipping = len(data), not final
        records.append(Record(self.line, self.column, data[at:end].rstrip()))
        return end

    def _advance(self, data: bytes, start: int, end: int) -> None:
        if breaks := data.count(b"\n", start, end):
            self.line += breaks
            self.column = end - data.rindex(b"\n", start, end) - 1
        else:
            self.column += end - start

    def _skip_line(self, data: bytes) -> int:
        end = data.find(b"\n")
        self.skipping = end < 0
        return len(data) if self.skipping else end


@cache
def _row_patterns(delimiter: str) -> tuple[re.Pattern[bytes], ...]:
    mark = re.escape(delimiter)
    quoted = r' *+"(?:[^"]++|"")*+'
    cell = rf'(?:{quoted}" *+|(?! *+")[^{mark}\r\n]*+)'
    before = rf"(?:{cell}{mark})*+"
    patterns = (before + cell + _ROW_END, before + quoted, before)
    return tuple(re.compile(pattern.encode()) for pattern in patterns)


def is_one_object(line: bytes) -> bool:
    """A quick check that nearly every line passes. The others are scanned token by token."""
    if line[:1] != b"{" or line[-1:] != b"}":
        return False
    if line.find(b"{", 1) < 0 or not _ADJACENT_OBJECTS.search(line):
        return True
    try:
        msgspec.json.decode(line, type=msgspec.Raw)
    except RecursionError:
        return True
    except (msgspec.MsgspecError, UnicodeDecodeError):
        return False
    return True


def split_whole(data: bytes, delimiter: str = "") -> list[Record]:
    """The records of a Kafka message, or of anything else that arrives complete."""
    records: list[Record] = []
    for some in split_in_slices(data, delimiter):
        records += some
        if len(records) > limits.REQUEST_RECORDS:
            cause = f"a message held over {limits.REQUEST_RECORDS:,} records, and was passed over"
            return [Record(1, 0, Lost.of(None, cause))]
    return records


def split_in_slices(data: bytes, delimiter: str) -> Iterator[list[Record]]:
    """So that millions of tiny records can be refused before they fill memory."""
    framer, end = framer_for(data[:1_024], delimiter), 0
    while end < len(data):
        # An unfinished record is scanned again from its start, so the slice grows with it.
        end += max(limits.MEGABYTE, min(end - framer.offset, 2 * limits.MEGABYTE))
        yield framer.split(data[framer.offset : end], final=end >= len(data))


def framer_for(message: bytes, delimiter: str) -> Framer:
    """`delimiter` is from a CSV header in an earlier message, and does not apply to JSON."""
    return Framer(delimiter="" if message.lstrip()[:1] in (b"{", b"[") else delimiter)


def _end_of(pattern: re.Pattern[bytes], data: bytes, at: int, limit: int = sys.maxsize) -> int:
    match = pattern.match(data, at, limit)
    return match.end() if match else at


def _end_of_first_object(data: bytes, start: int, final: bool) -> int:
    """Scanning is slow, so skip it for a line that is too long, complete or still arriving."""
    newline = data.find(b"\n", start)
    end = newline if newline >= 0 else len(data)
    if end - start > limits.RECORD_BYTES:
        return newline
    line, whole = data[start:end].rstrip(), newline >= 0 or final
    if whole and is_one_object(line):
        return end
    worth_it = whole or (len(line) < _SHORT and line.endswith(b"}"))
    return _end_of_value(data, start) if worth_it else -1


def _end_of_value(data: bytes, start: int) -> int:
    """Where a JSON value ends, or the record after a broken one starts; -1 if unknown."""
    depth = 0
    for token in _TOKEN.finditer(data, start):
        at, end = token.span()
        first = data[at : at + 1]
        if first == b'"':
            if data[end : end + 1] in (b"\n", b"\\") and not _is_closed(token[0]):
                return data.find(b"\n", end)
        elif first in b"[{":
            depth += end - at
        elif first in b"]}":
            if end - at >= depth:
                return max(at + depth, start + 1)
            depth -= end - at
        elif at - start > limits.RECORD_BYTES:
            return data.find(b"\n", at)
        elif depth == 0 or (first == b"\n" and _starts_new_record(data, start, at)):
            return at
    return -1


def _is_closed(string: bytes) -> bool:
    body = string[1:-1]
    return (
        len(string) > 1 and string.endswith(b'"') and (len(body) - len(body.rstrip(b"\\"))) % 2 == 0
    )


def _starts_new_record(data: bytes, start: int, newline: int) -> bool:
    """Indented JSON has no bracket in its first column, nor an object straight after a value."""
    following = _NEXT_RECORD.match(data, newline + 1)
    if following is None:
        return False
    before = data[max(start, newline - 16) : newline].rstrip()
    return len(following[0]) == 1 or not before.endswith((b"[", b",", b":"))
