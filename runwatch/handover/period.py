"""The time range, zone and runs that a handover covers."""

import difflib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Annotated, Any

from msgspec import Meta, Struct

from runwatch import words
from runwatch.events.times import MINUTE, parse_time, to_datetime, to_micros
from runwatch.handover.storage import HandoverError
from runwatch.policy.tables import Duration
from runwatch.store.session import Session
from runwatch.zones import moment_in, zone_named

SHIFT = timedelta(hours=8)
LONGEST = timedelta(days=366)
# An end this close to the clock is the present: a form takes a moment, and clocks differ.
PRESENT = timedelta(seconds=5)
CLOCK_SLACK = timedelta(minutes=1)
# Writing again this soon, with nobody having accepted, is a second try at the same shift.
RETRY_WITHIN = timedelta(minutes=30)
MOST_BARS = 50
RUNS_SUGGESTED = 5

_BUCKET_MINUTES = (1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 360, 720)

Name = Annotated[str, Meta(max_length=80)]


class Request(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    by: Name | None = None
    notes: Annotated[str, Meta(max_length=8_000)] | None = None
    since: str | None = None
    until: str | None = None
    runs: Annotated[list[str], Meta(max_length=1_000)] | None = None
    zone: str | None = None


@dataclass(frozen=True)
class Period:
    since: datetime
    until: datetime
    zone: tzinfo
    runs: tuple[str, ...]  # none for all
    past: bool

    @property
    def length(self) -> timedelta:
        return self.until - self.since

    @property
    def first_minute(self) -> datetime:
        """The rollups count by whole minutes."""
        return to_datetime(to_micros(self.since) // MINUTE * MINUTE)

    @property
    def before(self) -> datetime:
        """Where the shift before begins. It is as long as this one, in whole minutes."""
        minutes = max(1, round(self.length / timedelta(minutes=1)))
        return self.first_minute - timedelta(minutes=minutes)

    @property
    def bucket(self) -> timedelta:
        minutes = self.length / timedelta(minutes=1) / MOST_BARS
        whole_days = 1440 * (int(minutes) // 1440 + 1)
        return timedelta(minutes=next((m for m in _BUCKET_MINUTES if m >= minutes), whole_days))

    @property
    def arguments(self) -> dict[str, Any]:
        """As the queries name them."""
        return {
            "since": self.since,
            "until": self.until,
            "first_minute": self.first_minute,
            "before": self.before,
            "bucket": self.bucket // timedelta(microseconds=1),
            "past": self.past,
            "every_run": not self.runs,
            "runs": list(self.runs) or [""],
        }

    def clock(self, moment: datetime) -> str:
        """The time of day, with the date wherever it could be mistaken."""
        local, end = moment.astimezone(self.zone), self.until.astimezone(self.zone)
        is_within_a_day = self.since <= moment <= self.until and self.length < timedelta(hours=20)
        if is_within_a_day or (local.date() == end.date() and self.length < timedelta(hours=20)):
            return f"{local:%H:%M}"
        year = "" if local.year == end.year else f" {local.year}"
        return f"{local.day} {local:%b}{year} {local:%H:%M}"

    def __str__(self) -> str:
        start, end = (moment.astimezone(self.zone) for moment in (self.since, self.until))
        last_day = "" if start.date() == end.date() else f"{end:%a %Y-%m-%d} "
        return f"{start:%a %Y-%m-%d %H:%M} to {last_day}{end:%H:%M} {self.zone}"


def period_of(
    session: Session, request: Request, now: datetime, usual_zone: str | None, *, follows: bool
) -> Period:
    """One that `follows` begins, by default, where the last kept one ended."""
    try:
        zone = zone_named(request.zone or usual_zone)
    except ValueError as error:
        raise HandoverError(f"zone: {error}") from None
    until = _moment("until", request.until, zone) if _given(request.until) else now
    if until > now + CLOCK_SLACK:
        raise HandoverError(f"until: {words.stamp(until, zone)} is in the future")
    until, runs = min(until, now), _known(session, request.runs or [])
    if _given(request.since):
        since = _start(request.since or "", until, zone)
    else:
        since = (_last_end(session, until, runs) if follows else None) or until - SHIFT
    if since >= until:
        raise HandoverError(
            f"since: {words.stamp(since, zone)} is not before the end, {words.stamp(until, zone)}"
        )
    if until - since > LONGEST:
        raise HandoverError(f"since: a handover covers at most {LONGEST.days} days")
    return Period(since, until, zone, runs, past=now - until > PRESENT)


def _given(text: str | None) -> bool:
    return bool(text and text.strip())


def _start(text: str, until: datetime, zone: tzinfo) -> datetime:
    try:
        return until - timedelta(seconds=Duration(text).seconds)
    except ValueError:
        return _moment("since", text, zone, "a duration such as 8h, or a time")


def _moment(key: str, text: str | None, zone: tzinfo, wanted: str = "a time") -> datetime:
    try:
        return moment_in(text or "", zone)
    except ValueError:
        pass
    try:
        # The other ways in which events give a time: with "UTC" after it, or from the epoch.
        return moment_in(to_datetime(parse_time(text, zone)).isoformat(), UTC)
    except (ValueError, OverflowError):
        raise HandoverError(f"{key}: {text!r} is not {wanted} such as 2026-07-27 08:00") from None


def _last_end(session: Session, until: datetime, runs: tuple[str, ...]) -> datetime | None:
    for since, end, accepted in session.rows("handover/previous", until=until, runs=list(runs)):
        start: datetime = since if not accepted and until - end < RETRY_WITHIN else end
        return max(start, until - LONGEST)
    return None


def _known(session: Session, asked: list[str]) -> tuple[str, ...]:
    """A mistyped name would otherwise give a handover with nothing wrong in it."""
    known = [run for (run,) in session.rows("handover/known_runs")] if asked else []
    for run in sorted(set(asked) - set(known)):
        close = difflib.get_close_matches(run, known, n=1)
        if close:
            hint = f"did you mean {close[0]!r}?"
        elif known:
            hint = f"the latest are {', '.join(map(repr, known[:RUNS_SUGGESTED]))}"
        else:
            hint = "no run has been seen yet"
        raise HandoverError(f"there is no run {run!r}; {hint}")
    return tuple(dict.fromkeys(asked))
