"""Find each record's format, inside whatever envelopes it has, and read it."""

import hashlib
import json
import re
import reprlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC
from typing import Any
from zoneinfo import ZoneInfo

from runwatch.consumers.formats import (
    MALFORMED,
    REMEMBERED,
    Context,
    Fields,
    Format,
    Inner,
    Outcome,
    Skipped,
    csv,
    explained,
    squid,
)
from runwatch.consumers.formats.native import FORMAT as NATIVE
from runwatch.consumers.formats.support import envelopes, json_parser, mapping
from runwatch.consumers.formats.support.registry import MAPPED, all_formats
from runwatch.consumers.framer import Framer
from runwatch.events import limits
from runwatch.events.model import BadRecordError
from runwatch.events.validation import SHAPES
from runwatch.policy.formats import AUTO
from runwatch.policy.model import SourceSettings
from runwatch.policy.sources import HTTP_SOURCE

_MOST_ENVELOPES = 5
_MOST_INNER = 50_000
_TOO_MANY = f"the envelope holds over {_MOST_INNER:,} records"
# Among a program's other messages, a line with this may be an access log in an unknown layout.
_SOCKET = re.compile(r"(?:\d\.\d{1,3}\.\d{1,3}\.\d{1,3}|:[\da-f]{1,4}\]):\d")

Detected = tuple[Format, Iterable[Outcome]]


@dataclass
class Stream:
    """What is known of one file, topic or sender from its earlier records."""

    # The format of the latest record.
    format: str = ""
    # By the host and file that envelopes name: one topic can carry many logs.
    memories: dict[str, Fields] = field(default_factory=dict)

    def saved(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def restored(cls, saved: str | None) -> "Stream":
        return cls(**json.loads(saved or "{}"))

    def delimiter(self) -> str:
        """The CSV delimiter, if the latest record was CSV. The next message is framed with it."""
        return str(self.memory("").get("csv", [""])[0]) if self.format == "csv" else ""

    def memory(self, origin: str) -> Fields:
        if origin not in self.memories and len(self.memories) >= REMEMBERED:
            del self.memories[next(iter(self.memories))]
        return self.memories.setdefault(origin, {})


class Detector:
    """Detection is by record, so one stream may mix formats."""

    def __init__(self, settings: SourceSettings) -> None:
        self._settings = settings
        self._zone = ZoneInfo(settings.timezone) if settings.timezone else UTC
        self._formats = formats = all_formats()
        self._programs = [program for each in formats.values() for program in each.programs]
        self._named = None if settings.format == AUTO else formats[settings.format]
        self._candidates = [self._named] if self._named else list(formats.values())
        self._maps = bool(settings.fields or settings.constants or settings.values)
        # The fast paths apply neither a mapping nor `only`.
        self.allows_fast_path = not (self._maps or settings.only)

    def context(self, stream: Stream, at: int, vantage: str | None, file: str) -> Context:
        return Context(self._settings, stream.memory(""), at, self._zone, vantage, file)

    def read(self, content: bytes | str | Fields, stream: Stream, context: Context) -> Detected:
        """Raises BadRecordError for a record of no known format."""
        value: Any = _parse(content, context) if isinstance(content, bytes) else content
        only, detected = {} if context.is_selected else self._settings.only, None
        for _ in range(_MOST_ENVELOPES):
            # The outermost layer that fits is the record: what is inside may be an agent's text.
            if only and type(value) is dict and mapping.has_any(value, only):
                if not mapping.is_wanted(value, only):
                    break
                only, context.is_selected = {}, True
            if not only and (detected := self._as_layer(value, context)):
                break
            if (layer := envelopes.unwrap(value, context)) is None:
                break
            if type(value := _unwrap(layer, stream, context)) is tuple:
                return NATIVE, value
        if only:
            return NATIVE, (mapping.NOT_WANTED,)
        detected = detected or self._as_innermost(value, context)
        if detected is None:
            return NATIVE, (self._unknown(value, context),)
        stream.format = context.memory["format"] = detected[0].name
        return detected

    def _as_layer(self, value: str | Fields, context: Context) -> Detected | None:
        if isinstance(value, str):
            return self._as_declared_line(value, context)
        if not self._maps:
            return self._as_object(value, context)
        if mapping.fits(value, self._settings):
            return MAPPED, (mapping.mapped(value, context),)
        # The same topic may carry runwatch's own events, or a sensor's.
        is_native = value.get("type") in list(SHAPES) and "ts" in value and self._settings.fields
        return (NATIVE, (value,)) if is_native else self._try(value, context)

    def _as_innermost(self, value: str | Fields, context: Context) -> Detected | None:
        if isinstance(value, str):
            return self._try(value, context)
        return (MAPPED, (mapping.mapped(value, context),)) if self._maps else None

    def _as_declared_line(self, line: str, context: Context) -> Detected | None:
        """A line in a layout from `logformat` or a CSV header, which may resemble an envelope."""
        if self._settings.logformat and (outcomes := squid.read_custom(line, context)):
            return squid.FORMAT, outcomes
        if csv.is_row(line, context):
            outcomes = csv.FORMAT.read_line(line, context)
            return None if outcomes is None else (csv.FORMAT, outcomes)
        return None

    def _as_object(self, record: Fields, context: Context) -> Detected | None:
        kind = record.get("type")
        if type(kind) is str and kind in SHAPES and "ts" in record and NATIVE in self._candidates:
            return NATIVE, (record,)
        detected = self._try(record, context)
        if detected is None and NATIVE in self._candidates and _resembles_native(record):
            return NATIVE, (record,)
        return detected

    def _try(self, value: str | Fields, context: Context) -> Detected | None:
        for candidate in self._candidates:
            try:
                if isinstance(value, str):
                    outcomes = candidate.read_line(value, context)
                else:
                    outcomes = candidate.read_object(value, context)
            except MALFORMED as problem:
                raise BadRecordError(f"{candidate.title}: {explained(problem)}") from None
            if outcomes is not None:
                return candidate, outcomes
        return None

    def _unknown(self, value: str | Fields, context: Context) -> Skipped:
        usual = self._formats.get(context.memory.get("format", ""))
        if isinstance(value, str):
            if not value.strip():
                return Skipped("an empty line")
            # Over HTTP, the line before may have been another sender's.
            is_one_log = context.file or self._settings.name != HTTP_SOURCE
            if usual and usual.noisy and is_one_log and not _SOCKET.search(value):
                return Skipped(f"another message in {usual.title}'s log")
            if context.program and not any(p in context.program.lower() for p in self._programs):
                return Skipped("another program's syslog line, in no known format")
        raise BadRecordError(self._why_unknown(value, usual))

    def _why_unknown(self, value: str | Fields, usual: Format | None) -> str:
        if isinstance(value, str):
            if (
                NATIVE in (usual, self._named)
                or "\0" in value[:4]
                or value.startswith(("\x1f", "{"))
            ):
                kind = type(json_parser.parse(value.encode(errors="replace"))).__name__
                return f"an event is a JSON object, and this is a JSON {kind}"
            seen = f"not JSON, and a line that starts {reprlib.Repr().repr(value[:26])}"
            if self._settings.logformat:
                return f"{seen} does not fit the source's logformat"
            advice = "A Squid format of your own needs the source's logformat."
            if max(map(value.count, ",;")) > value.count(" "):
                advice = "CSV needs a header with ts, and type, tool, host or dest_ip."
        else:
            seen = f"a JSON object with the keys {', '.join(list(value)[:10])[:160] or '(none)'}"
            advice = 'runwatch\'s own events need "type" and "ts"; map other JSON with `fields`.'
        if self._named:
            return f"this is not {self._named.name}: {seen}"
        return f"no known format: {seen}. The formats are {', '.join(self._formats)}. {advice}"


def _parse(raw: bytes, context: Context) -> Any:
    """A JSON object, or else the line as text."""
    is_custom = (context.settings.logformat or "").endswith("}") and squid.fits_custom(raw, context)
    if raw[:1] == b"{" and not is_custom:
        return json_parser.parse_record(raw)
    if b"\r" in raw and context.file and not context.memory:
        # Its first line would be read, and the others silently dropped.
        raise BadRecordError("the lines end with CR alone; save the file with LF line ends")
    return raw.decode(errors="replace")


def _unwrap(layer: envelopes.Layer, stream: Stream, context: Context) -> Any:
    """The one record that an envelope holds, or else a tuple of outcomes."""
    context.origin = f"{context.origin}/{layer.host}{layer.file}"[-600:]
    context.memory = stream.memory(context.origin)
    context.stamp = layer.stamp or context.stamp
    context.program = layer.program or context.program
    context.vantage = layer.host or context.vantage
    context.file = layer.file.rpartition("/")[2] or context.file
    content = layer.content
    if layer.file and layer.offset is not None:
        # Offsets recur after a rotation, so the content counts too.
        place = ascii((context.settings.run, context.origin, layer.offset, content))
        context.key = hashlib.blake2s(place.encode(), digest_size=16).hexdigest()
    if isinstance(content, str):
        content = context.memory.pop(f"piece {layer.channel}", "") + content
        if layer.is_piece:
            if len(content) > limits.RECORD_BYTES:
                raise BadRecordError(limits.TOO_LONG)
            context.memory[f"piece {layer.channel}"] = content
            return (Skipped("the start of a long line, joined to its end"),)
        return _within_text(content.rstrip("\r\n"), context)
    return _several(content) if isinstance(content, list) else content


def _within_text(text: str, context: Context) -> Any:
    start = text.lstrip("\ufeff ")
    if "\n" in text and "csv" not in context.memory:
        if text.count("\n") > _MOST_INNER:
            raise BadRecordError(_TOO_MANY)
        records = Framer().split(text.encode(errors="replace"), final=True)
        if len(records) > 1:
            return _several([record.raw for record in records])
    return _parse(start.encode(errors="replace"), context) if start.startswith("{") else text


def _several(contents: list[Any]) -> tuple[Outcome, ...]:
    if len(contents) > _MOST_INNER:
        raise BadRecordError(_TOO_MANY)
    return tuple(map(Inner, contents)) or (Skipped("an empty message"),)


def _resembles_native(record: Fields) -> bool:
    """So that a broken native event is rejected for what it lacks, not as an unknown format."""
    folded = {key.strip().lower(): value for key, value in record.items()}
    with suppress(AttributeError, KeyError):
        if folded["type"].strip().lower() in SHAPES:
            return True
    return "ts" in folded and not folded.keys().isdisjoint(("type", "run", "tool", "dest_ip"))
