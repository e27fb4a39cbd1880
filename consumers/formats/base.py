"""What a format is, what it is told of a record, and what it may answer."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Any, NamedTuple, TypeVar

from runwatch.events.model import BadRecordError, Harness
from runwatch.policy.model import SourceSettings
from runwatch.text import describe_decode_error
Fields = dict[str, Any]
Part = TypeVar("Part")

# What reading a record of an unexpected shape raises. Each becomes a reject.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
# How many unfinished things, such as calls or lookups, a stream keeps in mind.
REMEMBERED = 512


class Skipped(NamedTuple):
    """The reason is counted, so it never holds free text from the record."""

    reason: str


class Rejected(NamedTuple):
    """One part of a record that holds many."""

    reason: str
    part: Any


class Inner(NamedTuple):
    """One of several records in an envelope, still to be read."""

    content: Any


# A record in runwatch's own fields, or why there is none. A header has no outcome at all.
Outcome = Fields | Skipped | Rejected | Harness | Inner


@dataclass(slots=True)
class Context:
    settings: SourceSettings
    # What earlier records of the stream said. It is stored, as JSON, with the stream's position.
    memory: Fields
    # The best guess at when the record was written.
    at: int
    zone: tzinfo = UTC
    vantage: str | None = None
    file: str = ""  # without its folder
    # The time and the program that an envelope or a syslog prefix gave.
    stamp: int | None = None
    program: str = ""
    origin: str = ""  # the hosts and files that its envelopes name
    key: str | None = None  # from its place in a shipped file, if an envelope gives that
    is_selected: bool = False  # an envelope has matched the source's `only`
    time_is_assumed: bool = False
    absent: tuple[str, ...] = ()  # mapped fields whose paths led nowhere

    def time(self) -> int:
        """For a record that has no time of its own."""
        self.time_is_assumed = True
        return self.stamp or self.at

    def run_or(self, default: str) -> str:
        return self.settings.run or default

    def remember(self, table: str, key: str, value: Any) -> None:
        entries = self.memory.setdefault(table, {})
        entries[key] = value
        if len(entries) > REMEMBERED:
            del entries[next(iter(entries))]

    def recall(self, table: str, key: str, *, forget: bool = False) -> Any:
        entries = self.memory.get(table, {})
        return entries.pop(key, None) if forget else entries.get(key)


# None from a reader means "this is not mine". An error means "mine, but broken".
Answer = Iterable[Outcome] | None


def _not_mine(_record: Any, _context: Context) -> Answer:
    return None


@dataclass(frozen=True)
class Format:
    name: str
    title: str
    read_object: Callable[[Fields, Context], Answer] = _not_mine
    read_line: Callable[[str, Context], Answer] = _not_mine
    # Its log also holds the program's other messages, which are skipped rather than rejected.
    noisy: bool = False
    # Its records are packets or slices of a connection, whose flow is only a pair of sockets.
    partial: bool = False
    # Two of these sensors can see one connection, so it matters where a record came from.
    overlaps: bool = False
    # Its records' bytes add up, so one that came twice would count twice.
    sums: bool = False
    cannot_see: str = ""


def each(parts: Iterable[Part], read: Callable[[Part], Iterable[Outcome]]) -> Iterator[Outcome]:
    """A broken part does not take the others with it."""
    for part in parts:
        try:
            yield from read(part)
        except MALFORMED as problem:
            yield Rejected(explained(problem), part)


def explained(problem: Exception) -> str:
    if isinstance(problem, BadRecordError):
        return str(problem)
    if isinstance(problem, UnicodeDecodeError):
        return describe_decode_error(problem)
    if isinstance(problem, KeyError):
        return f"{problem} is missing"
    if isinstance(problem, ValueError):
        return f"a value cannot be read: {str(problem)[:200]}"
    return f"a field is not of the usual kind ({str(problem)[:200]})"


def category(value: Any) -> str:
    """A record's own name for its kind, if that is safe to count by."""
    known = type(value) is str and len(value) <= 32 and value.replace("-", "_").isidentifier()
    return value if known and value.isascii() else "other"
