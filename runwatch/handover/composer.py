"""Builds the document from the facts. Its first screen must make sense by itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from runwatch import words
from runwatch.handover import pace
from runwatch.handover.document import Document, Quote, Remark, Section, Tile
from runwatch.handover.facts import Facts
from runwatch.handover.sections import SECTIONS
from runwatch.handover.todos import todos_of
from runwatch.handover.verdict import verdict_of

# Notes up to this size fit the first screen whole.
SHORT_NOTE_CHARS, SHORT_NOTE_LINES = 320, 3
MOST_NOTE_LINES = 80
# A handover that is written this soon after its end is not labelled as a past shift.
PROMPT = timedelta(minutes=2)


@dataclass(frozen=True)
class Signature:
    """`who` is None for a plain export."""

    written: datetime
    who: str | None = None
    notes: str = ""
    notes_by: str | None = None
    synthetic: bool = False


def compose(facts: Facts, signature: Signature) -> Document:
    period, quote = facts.period, _notes(facts, signature)
    opening = quote and _opening_of(quote)
    sections = [section(facts) for section in SECTIONS]
    if quote != opening or not quote:
        sections.append(Section("Notes", [quote or Remark("None.")]))
    written = words.stamp(signature.written, period.zone)
    return Document(
        title="Shift handover" if signature.who else "Shift report",
        period=str(period),
        details=[
            words.span(period.length.total_seconds() + 1),
            _scope(facts),
            *([f"from {facts.name(signature.who)}"] if signature.who else []),
            f"as of {words.stamp(period.until, period.zone)}",
        ],
        labels=list(_labels(facts, signature)),
        verdict=verdict_of(facts),
        todos=todos_of(facts),
        note=opening,
        tiles=list(_tiles(facts)),
        sections=sections,
        footer=(
            f"Written by runwatch at {written}. All times are in {period.zone}. "
            "Canary tokens and recognised secrets are masked."
        ),
    )


def is_synthetic(facts: Facts, signature: Signature) -> bool:
    return signature.synthetic or any(run["synthetic"] for run in facts.runs)


def _scope(facts: Facts) -> str:
    if chosen := list(facts.period.runs):
        return f"only run{'s' if chosen[1:] else ''} {facts.names(chosen)}"
    return "all runs"


def _labels(facts: Facts, signature: Signature) -> Iterator[str]:
    made_up = [run["run"] for run in facts.runs if run["synthetic"]]
    if signature.synthetic or (made_up and len(made_up) == len(facts.runs)):
        yield "SYNTHETIC DATA: none of this happened."
    elif made_up:
        yield f"PARTLY SYNTHETIC DATA: what it says about {facts.names(made_up)} did not happen."
    if absent := facts.archived:
        whose = facts.names([each.run or "no run" for each in absent])
        how = "runwatch restore RUN" if absent[1:] else facts.text(absent[0].command)
        yield (
            f"ARCHIVED: the events of {whose} are in the archive. Alerts and totals are "
            "complete, but commands are missing, and a period shown as blind may have had data. "
            f"To undo: {how}"
        )
    if (age := signature.written - facts.period.until) > PROMPT:
        yield (
            f"A PAST SHIFT: written {words.span(age.total_seconds())} after its end, and shown as "
            "it stood then, as far as the records show."
        )


def _notes(facts: Facts, signature: Signature) -> Quote | None:
    # Masked whole, since a key may run over several lines.
    lines = [words.visible(line.expandtabs(4)) for line in facts.mask(signature.notes).splitlines()]
    lines = [line.rstrip() for line in lines if line.strip()]
    if lines[MOST_NOTE_LINES:]:
        lines[MOST_NOTE_LINES - 1 :] = [" ".join(lines[MOST_NOTE_LINES - 1 :])]
    return Quote(lines, facts.name(signature.notes_by, 80)) if lines else None


def _opening_of(quote: Quote) -> Quote:
    whole = " ".join(quote.lines)
    if len(whole) <= SHORT_NOTE_CHARS and len(quote.lines) <= SHORT_NOTE_LINES:
        return quote
    return Quote([f"{whole[: SHORT_NOTE_CHARS - 80].rstrip()}… (in full at the end)"], quote.who)


def _tiles(facts: Facts) -> Iterator[Tile]:
    criticals, warnings = facts.open_alerts("critical"), facts.open_alerts("warning")
    kinds = f"{len(criticals):,} critical, {words.counted(len(warnings), 'warning')}"
    unseen = "" if facts.coverage.now.anything else "there was no data to check"
    yield Tile(
        "Open alerts",
        f"{len(facts.alerts):,}",
        kinds if facts.alerts else unseen,
        "critical" if criticals else "warning" if warnings else None,
    )
    if not (facts.coverage.now.network or facts.destinations):
        yield Tile("New destinations", "no data", "", "unknown")
    elif not facts.destinations:
        yield Tile("New destinations", "0", "")
    else:
        total, breaches = (facts.destinations[0][key] for key in ("total", "breaches"))
        under = f"{breaches:,} forbidden and reached" if breaches else "no known breach"
        yield Tile("New destinations", f"{total:,}", under, "critical" if breaches else None)
    sent, before = pace.sent(facts), pace.sent(facts, current=False)
    unknown = "not counted" if facts.coverage.now.network else "no data"
    yield Tile(
        "Egress",
        unknown if sent is None else words.size(sent),
        pace.compared(facts, sent, before, words.size(before or 0)),
        "unknown" if sent is None else None,
    )
    calls, before = pace.calls(facts), pace.calls(facts, current=False)
    yield Tile(
        "Actions",
        "no data" if calls is None else f"{calls:,.0f}",
        pace.compared(facts, calls, before, f"{before or 0:,.0f}"),
        "unknown" if calls is None else None,
    )
