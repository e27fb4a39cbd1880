"""Show what a sample of a source's records would become."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import asdict

from runwatch import words
from runwatch.events.model import Event
from runwatch.events.times import to_datetime
from runwatch.events.validation import SHAPES
from runwatch.store.batch import Batch

EVENTS_SHOWN = 3
REJECTS_SHOWN = 3
LONGEST_VALUE = 70


def summary(batches: Sequence[Batch], which: str) -> str:
    events = sum(len(batch.events) for batch in batches)
    records = sum(batch.records + batch.skipped.total() for batch in batches)
    formats = sum((batch.formats for batch in batches), Counter[str]())
    read_as = f", read as {', '.join(formats)}" if formats else ""
    if not records:
        return "there is no record yet"
    return f"{events:,} of the {which} {records:,} records are events{read_as}"


def details(batches: Sequence[Batch]) -> Iterator[str]:
    events = [event for batch in batches for event in batch.events]
    # The first of each kind shows more than the first three would.
    kinds = {(event.type, getattr(event, "kind", None)): event for event in reversed(events)}
    shown = {id(event): event for event in (*kinds.values(), *events[:EVENTS_SHOWN])}
    yield from map(_described, list(shown.values())[: max(EVENTS_SHOWN, len(kinds))])
    for reason, count in sum((batch.skipped for batch in batches), Counter[str]()).most_common():
        yield f"skipped {count:,}: {reason}"
    rejects = [reject for batch in batches for reject in batch.rejects]
    firsts = {reject.reason: reject for reject in reversed(rejects)}
    for reject in list(reversed(firsts.values()))[:REJECTS_SHOWN]:
        yield f"rejected {reject.position}: {reject.reason}"
    if len(rejects) > min(len(firsts), REJECTS_SHOWN):
        yield f"rejected in all: {len(rejects):,}"


def never_found(batches: Sequence[Batch]) -> list[str]:
    """The mapped fields that no record had."""
    total = sum(batch.formats["mapped"] for batch in batches)
    flags = Counter(f for batch in batches for event in batch.events for f in event.flags or ())
    return [f.removesuffix(":absent") for f, n in flags.items() if n == total and ":absent" in f]


def _described(event: Event) -> str:
    values = asdict(event)
    values["host"] = values.get("reported_host")
    names = (name for name in SHAPES[event.type].readers if name not in ("ts", "end_ts", "sensor"))
    fields = (f"{name}={_shown(name, values[name])}" for name in names if values[name] is not None)
    return f"{words.stamp(to_datetime(event.ts))} {event.type} {' '.join(fields)}"


def _shown(name: str, value: object) -> str:
    plain = isinstance(value, str) and (name == "labels" or " " not in value)
    return words.shortened(str(value) if plain else json.dumps(value), LONGEST_VALUE)
