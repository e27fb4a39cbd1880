"""Parse JSON leniently and within limits, so that no value an agent writes gets a record lost."""

import json
import re
from typing import Any

import msgspec

from runwatch.consumers.formats.support.structure import has_more_values, is_too_deep
from runwatch.events import limits
from runwatch.events.fields import Repaired
from runwatch.events.model import BadRecordError

# Fields whose structure an agent chooses. However deep they are, their event is kept.
_AGENT_FIELDS = ("input", "output", "text", "tool")

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[{]++|[\]}]++', re.DOTALL)
_STRING_WITH_ESCAPES = re.compile(r"\\(?:u00([2-7][0-9a-fA-F])|(/)|.)", re.DOTALL)
_decode = msgspec.json.Decoder().decode


def parse(raw: bytes) -> Any:
    if is_too_deep(raw):
        return _parse_too_deep(raw)
    return _parse_shallow(raw)


def parse_record(raw: bytes) -> Any:
    """In any format. Deep nesting within another format's record is likely a model's arguments."""
    try:
        return parse(raw)
    except BadRecordError as problem:
        if str(problem) != limits.TOO_DEEP:
            raise
        record = parse_document(raw)
        if "ts" in record and "type" in record:
            raise
        return record


def parse_document(raw: bytes) -> Any:
    """Whatever is nested past the limit becomes text, so that the rest can be read."""
    if has_more_values(raw, limits.DOCUMENT_VALUES):
        raise BadRecordError(f"it holds over {limits.DOCUMENT_VALUES:,} keys and values")
    if not is_too_deep(raw):
        return _parse_shallow(raw)
    text, kept, copied, depth = _as_text(raw), [], 0, 0
    for token in _TOKEN.finditer(text):
        start, length, before = token.start(), len(token[0]), depth
        if text[start] in "[{":
            depth += length
            if before <= limits.NESTING < depth:
                cut = start + limits.NESTING - before
                kept.append(text[copied:cut])
                copied = cut
        elif text[start] != '"':
            depth -= length
            if depth <= limits.NESTING < before:
                cut = start + before - limits.NESTING
                kept.append(json.dumps(_STRING_WITH_ESCAPES.sub(_plain, text[copied:cut])))
                copied = cut
    if depth > limits.NESTING:
        raise BadRecordError("not JSON: a bracket is never closed")
    return _parse_leniently("".join([*kept, text[copied:]]))


def _parse_shallow(raw: bytes) -> Any:
    try:
        return _decode(raw)
    except (msgspec.MsgspecError, UnicodeDecodeError):
        return _parse_leniently(_as_text(raw))


def _as_text(raw: bytes) -> str:
    # Each bad byte becomes a lone surrogate, which the field readers repair and flag.
    return raw.decode(errors="surrogateescape")


def _parse_leniently(text: str) -> Any:
    """Accept what a sloppy sender lets an agent put in a value: control characters, NaN, 1e999."""
    try:
        return json.loads(text, strict=False, parse_int=_whole_number, parse_constant=str)
    except json.JSONDecodeError as error:
        if text.startswith("\x1f\udc8b"):
            raise BadRecordError("this is gzip data; send it with runwatch import") from None
        if "\0" in text[:4]:
            raise BadRecordError("this is not UTF-8 text; save the file as UTF-8") from None
        problem = error.msg.removesuffix(" starting at").removesuffix(" at").lower()
        raise BadRecordError(f"not JSON: {problem} at character {error.pos + 1}") from None


def _whole_number(digits: str) -> int | str:
    return int(digits) if len(digits) < 100 else digits


def _parse_too_deep(raw: bytes) -> Any:
    text = _as_text(raw)
    kept, flattened, copied = [], {}, 0
    for key, start, end in _too_deep_values(text):
        kept += [text[copied:start], "null"]
        flattened[key] = Repaired(_STRING_WITH_ESCAPES.sub(_plain, text[start:end]), ("too-deep",))
        copied = end
    record = _parse_leniently("".join([*kept, text[copied:]]))
    return {**record, **flattened} if flattened else record


def _too_deep_values(text: str) -> list[tuple[str, int, int]]:
    found, key, start, depth, too_deep = [], "", 0, 0, False
    for token in _TOKEN.finditer(text):
        first = text[token.start()]
        if first == '"':
            if depth == 1:
                key = token[0][1:-1]
            continue
        length = token.end() - token.start()
        if first in "[{":
            start = token.start() if depth == 1 else start
            depth += length
            if depth > limits.NESTING and not too_deep:
                if not text.startswith("{") or key.strip().lower() not in _AGENT_FIELDS:
                    raise BadRecordError(limits.TOO_DEEP)
                too_deep = True
        else:
            if too_deep and depth - length <= 1:
                found.append((key, start, token.start() + depth - 1))
                too_deep = False
            depth -= length
    if too_deep:
        raise BadRecordError("not JSON: a bracket is never closed")
    return found


def _plain(escape: re.Match[str]) -> str:
    """Undo needless escapes, behind which a host name could hide."""
    return chr(int(escape[1], 16)) if escape[1] else escape[2] or escape[0]
