"""What runwatch could not see during a shift. Silence is never taken for quiet."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

from runwatch.handover.period import Period
from runwatch.store.session import Row

# A shorter pause is ordinary: agents think, and commands run long.
PAUSE = timedelta(minutes=15)
# One run, or one run's traffic, rests for longer than all of them together.
RUN_PAUSE = timedelta(minutes=30)
TOGETHER = timedelta(minutes=5)

Span = tuple[datetime, datetime]
Cause = Literal["nothing", "run", "network", "source", "idle"]


@dataclass(frozen=True)
class Spell:
    """Nothing came; nothing of one `run`; none of its `network`; a `source` failed; or it was
    `idle`, with no run going. `title` is what the source's alert said.
    """

    cause: Cause
    since: datetime
    until: datetime
    ongoing: bool
    runs: tuple[str, ...] = ()
    title: str = ""

    @property
    def length(self) -> timedelta:
        return self.until - self.since


@dataclass(frozen=True)
class Seen:
    """Which kinds of data one shift had."""

    anything: bool
    actions: bool
    network: bool


@dataclass(frozen=True)
class Sight:
    now: Seen
    before: Seen
    before_share: float  # of the shift before that had data
    silences: list[Span]  # when nothing came, for whatever reason
    silences_before: list[Span]
    spells: list[Spell]
    active: set[str]
    unwatched: list[str]  # runs that were active, with no network data at all
    heartbeats: bool

    @property
    def blind_spells(self) -> list[Spell]:
        return [spell for spell in self.spells if spell.cause != "idle"]

    @property
    def blind_time(self) -> timedelta:
        return length_of((spell.since, spell.until) for spell in self.blind_spells)


def sight_of(period: Period, stretches: list[Row], runs: list[Row], alerts: list[Row]) -> Sight:
    """`alerts` are the spells that the rule `blind` saw."""
    current = [row for row in stretches if row["current"]]
    earlier = [row for row in stretches if not row["current"]]
    now = _seen(current)
    by_run: defaultdict[str | None, list[Row]] = defaultdict(list)
    for row in current:
        by_run[row["run"]].append(row)
    active = {row["run"] for row in current if row["run"] and "beat" not in row["kind"]}
    lately = {row["run"] for row in stretches if row["kind"] != "network beat"}
    spells = list(_silences(period, current if now.anything else [], runs))
    explained = [(spell.since, spell.until) for spell in spells]
    spells += _shared(
        spell
        for run in runs
        if run["run"] in lately
        for spell in _of_run(period, run, by_run[run["run"]], explained)
    )
    spells += [
        Spell(
            "source",
            max(row["since"], period.since),
            row["until"],
            row["ongoing"],
            (),
            row["title"],
        )
        for row in alerts
    ]
    return Sight(
        now=now,
        before=_seen(earlier),
        before_share=length_of(_alive(earlier)) / (period.first_minute - period.before),
        silences=explained,
        silences_before=_gaps((period.before, period.first_minute), _alive(earlier), PAUSE),
        spells=sorted(spells, key=lambda spell: (not spell.ongoing, -spell.length, spell.since)),
        active=active,
        unwatched=sorted(run for run in active if not _spans(by_run[run], "network")),
        heartbeats=any("beat" in row["kind"] for row in current),
    )


def length_of(spans: Iterable[Span]) -> timedelta:
    """What overlaps counts once."""
    return sum((until - since for since, until in merged(spans)), timedelta())


def merged(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for since, until in sorted(spans):
        if joined and since <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(until, joined[-1][1]))
        else:
            joined.append((since, until))
    return joined


def _seen(stretches: list[Row]) -> Seen:
    kinds = {row["kind"] for row in stretches}
    anything = bool(kinds & {"harness", "network"})
    network = anything and bool(kinds & {"network", "network beat"})
    return Seen(anything, "harness" in kinds, network)


def _silences(period: Period, stretches: list[Row], runs: list[Row]) -> Iterator[Spell]:
    if not stretches:
        yield Spell("nothing", period.since, period.until, True)
        return
    # Before a run that never said that it started, it may have been going unseen.
    lives = [
        (run["started"] if run["declared"] else period.since, run["ended"] or period.until)
        for run in runs
    ] or [(period.since, period.until)]
    for gap in _gaps((period.since, period.until), _alive(stretches), PAUSE):
        idle = _gaps(gap, lives, PAUSE)
        yield from (Spell("idle", *span, span[1] == period.until) for span in idle)
        for span in _gaps(gap, idle, PAUSE):
            yield Spell("nothing", *span, span[1] == period.until)


def _of_run(period: Period, run: Row, own: list[Row], explained: list[Span]) -> Iterator[Spell]:
    spans = _alive(own)
    # One that never said that it started need not say that it ended.
    end = run["ended"] or period.until
    if not run["declared"]:
        end = min(end, max((until for _, until in spans), default=period.since))
    life = (max(period.since, run["started"]), end)
    for span in _gaps(life, [*spans, *explained], RUN_PAUSE):
        yield Spell("run", *span, span[1] == period.until, (run["run"],))
    network = _spans(own, "network")
    for since, until in merged(_spans(own, "harness", beats=False)):
        goes_on = not run["ended"] and period.until - until < PAUSE
        working = (max(since, period.since), period.until if goes_on else min(until, period.until))
        for span in _gaps(working, network, RUN_PAUSE if network else timedelta()):
            yield Spell("network", *span, span[1] == period.until, (run["run"],))


def _shared(spells: Iterable[Spell]) -> Iterator[Spell]:
    """One sensor's outage is one spell, however many runs it watched."""
    groups: list[list[Spell]] = []
    for spell in sorted(spells, key=lambda it: (it.cause, it.ongoing, it.since, it.until)):
        first = groups[-1][0] if groups else None
        if (
            first
            and (first.cause, first.ongoing) == (spell.cause, spell.ongoing)
            and max(spell.since - first.since, abs(spell.until - first.until)) <= TOGETHER
        ):
            groups[-1].append(spell)
        else:
            groups.append([spell])
    for group in groups:
        runs = tuple(sorted(run for spell in group for run in spell.runs))
        yield replace(group[0], until=max(spell.until for spell in group), runs=runs)


def _alive(stretches: list[Row]) -> list[Span]:
    """A sensor's heartbeat speaks for the sensor, and only a run's own speaks for the run."""
    return [
        (row["since"], row["until"])
        for row in stretches
        if "beat" not in row["kind"] or (row["kind"] == "harness beat" and row["run"])
    ]


def _spans(stretches: list[Row], kind: str, *, beats: bool = True) -> list[Span]:
    return [
        (row["since"], row["until"])
        for row in stretches
        if row["kind"].startswith(kind) and (beats or "beat" not in row["kind"])
    ]


def _gaps(within: Span, covered: Iterable[Span], shortest: timedelta) -> list[Span]:
    reached, end = within
    gaps = []
    for since, until in [*merged(covered), (end, end)]:
        since = min(since, end)
        if since > reached and since - reached >= shortest:
            gaps.append((reached, since))
        reached = max(reached, until)
    return gaps
