"""Measure JSON and protobuf before parsing, since a parser would run out of stack or memory."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from runwatch.events import limits

_MARKS = b'"[]{},:'
_UNMARKED = bytes(set(range(256)) - set(_MARKS))
_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
# Protobuf's wire types.
_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_LAST_FIELD = 2**29


def is_too_deep(raw: bytes) -> bool:
    if raw.count(b"{") + raw.count(b"[") <= limits.NESTING:
        return False
    depth = 0
    for marks in _marks(raw):
        steps = marks.translate(_DEPTH_STEPS, b",:")
        if max(accumulate(memoryview(steps).cast("b"), initial=depth)) > limits.NESTING:
            return True
        depth += 2 * steps.count(1) - len(steps)
    return False


def has_more_values(raw: bytes, most: int) -> bool:
    """Keys count too, and a list or an object counts twice if it is empty."""
    counts = (len(marks.translate(None, b"]}")) for marks in _marks(raw))
    return len(raw) > most and any(total > most for total in accumulate(counts))


def has_more_fields(raw: bytes, descriptor: Any, most: int) -> bool:
    """Of a protobuf message, where one within it counts twice. Damage is left to the parser."""
    at, count, within = 0, 0, [(len(raw), descriptor)]
    while len(raw) > most >= count and at < len(raw):
        while at >= within[-1][0]:
            within.pop()
        tag, at = _varint(raw, at)
        kind, count = tag & 7, count + 1
        if kind in (_VARINT, _DELIMITED):
            size, at = _varint(raw, at)
            field = within[-1][1].fields_by_number.get(min(tag >> 3, _LAST_FIELD))
            if kind == _DELIMITED and field and field.message_type:
                within.append((at + size, field.message_type))
                count += 1
            elif kind == _DELIMITED:
                at += size
        else:
            at += _FIXED_BYTES.get(kind, 0)
    return count > most


def _varint(raw: bytes, at: int) -> tuple[int, int]:
    if at < len(raw) and raw[at] < 0x80:
        return raw[at], at + 1
    value = 0
    for place, byte in enumerate(raw[at : at + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, at + place + 1
    return 0, len(raw)


def _marks(raw: bytes) -> Iterator[bytes]:
    """The punctuation outside strings, a slice at a time."""
    in_string = is_escaped = False
    for start in range(0, len(raw), limits.MEGABYTE):
        piece = raw[start + is_escaped : start + limits.MEGABYTE].replace(b"\\\\", b"")
        parts = piece.replace(b'\\"', b"").translate(None, _UNMARKED).split(b'"')
        yield b"".join(parts[in_string::2])
        in_string ^= len(parts) % 2 == 0
        is_escaped = piece.endswith(b"\\")
