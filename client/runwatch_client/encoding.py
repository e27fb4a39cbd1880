"""Any event, whatever it holds, as one JSON line that the monitor will take."""

import json
import math
from collections.abc import Mapping
from datetime import datetime
from typing import Any

# The monitor takes a nesting of 64.
DEEPEST = 48
MOST_VALUES = 50_000
SHORTEST_CUT = 128

# Made once, since `runwatch sensor` may encode 100,000 events in a burst.
_COLLECTIONS = (list, tuple, set, frozenset, Mapping)
# Escaping to ASCII lets a lone surrogate through, for the monitor to repair and flag.
_dump = json.JSONEncoder(separators=(",", ":")).encode


def encode(event: Mapping[str, Any], limit: int) -> bytes:
    """Text is cut only past `limit` bytes: the monitor searches all of it for hosts and tokens."""
    fields = {
        text_of(name): value if _is_small(value) else _Copy(limit).of(value, ())
        for name, value in event.items()
        if value is not None and not (isinstance(value, float) and not math.isfinite(value))
    }
    while (excess := len(line := _dump(fields)) + 1 - limit) > 0:
        size, name = max((len(_dump(value)), name) for name, value in fields.items())
        if size < 24 * SHORTEST_CUT:
            raise ValueError("the event has too many fields to fit in a record")
        text = fields[name] if isinstance(fields[name], str) else _dump(fields[name])
        share = max(0.95 * (size - excess) / size, 0.25)
        fields[name] = _cut(text, int(len(text) * share))
    return line.encode() + b"\n"


def text_of(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return f"<{type(value).__name__}>"


def _is_small(value: Any) -> bool:
    """Such a value is already what its copy would be."""
    kind = type(value)
    return (kind is str and len(value) <= SHORTEST_CUT) or (kind is int and abs(value) < 2**63)


class _Copy:
    """A copy in JSON's types, made with bounded work however large or tangled the value is."""

    def __init__(self, characters: int) -> None:
        self._characters = characters
        self._values = MOST_VALUES

    def of(self, value: object, parents: tuple[int, ...]) -> Any:
        self._values -= 1
        try:
            if isinstance(value, _COLLECTIONS):
                return self._collection(value, parents)
            return self._scalar(value)
        except Exception:
            return f"<{type(value).__name__}>"

    def _scalar(self, value: object) -> Any:
        if value is None or (isinstance(value, int) and value.bit_length() < 64):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        if isinstance(value, datetime):
            return value.astimezone().isoformat()
        if isinstance(value, bytes | bytearray):
            return self._text(value.decode(errors="replace"))
        return self._text(value if isinstance(value, str) else text_of(value))

    def _collection(self, value: Any, parents: tuple[int, ...]) -> Any:
        if id(value) in parents:
            return "<itself>"
        if len(parents) >= DEEPEST:
            return self._text(text_of(value))
        parents = (*parents, id(value))
        named = isinstance(value, Mapping)
        pairs: list[tuple[str, Any]] = []
        for key, item in value.items() if named else enumerate(value):
            if self._values <= 0:
                pairs.append(("cut", f"[{len(value) - len(pairs)} items cut]"))
                break
            pairs.append((self._text(text_of(key)) if named else "", self.of(item, parents)))
        return dict(pairs) if named else [item for _, item in pairs]

    def _text(self, text: str) -> str:
        kept = _cut(text, self._characters)
        self._characters -= len(kept)
        return kept


def _cut(text: str, length: int) -> str:
    half = max(length, SHORTEST_CUT) // 2
    if len(text) <= 2 * half + 1:
        return text
    return f"{text[:half]} [middle cut] {text[-half:]}"
