"""Ask a rule what it sees. This only reads, so it can go on beside the writer."""

import difflib
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
import pyarrow as pa

from runwatch import queries
from runwatch.alerts.expectations import allowed_among, expected_among
from runwatch.alerts.rules import Rule
from runwatch.events import metadata
from runwatch.policy.boundary import ALLOWED
from runwatch.policy.model import Policy, RunPolicy, as_json
from runwatch.store.classification import Classifier
from runwatch.store.session import Row, Session
from runwatch.store.tables import REAL, TEXT, TRUTH, fields_of, table_of

BEFORE_ALL = datetime(1980, 1, 1, tzinfo=UTC)
END_OF_ALL = datetime(9000, 1, 1, tzinfo=UTC)

_EVENTS_A_SECOND = 100_000
_REQUIRED = ("key", "title", "first_ts")
_OPTIONAL = (
    "severity", "run", "agent", "destination", "host", "path", "detail", "detected_ts", "last_ts",
    "count", "bytes",
)  # fmt: skip
# The terms whose meaning comes from the policy rather than from stored events.
_REQUEST_TERMS = ("requests_since", "requests_among")
_POLICY_TERMS = (*_REQUEST_TERMS, "services", "unmatched_runs")


@dataclass(frozen=True)
class Result:
    """Sightings that replace those from `since` on, or else those with the same keys."""

    sightings: pa.Table | None
    since: datetime | None


class Evaluator:
    """For one thread at a time."""

    def __init__(self, session: Session, time_limit_s: float) -> None:
        self._session = session
        session.run_script("alerts/terms")
        self._time_limit_s = time_limit_s
        self._habits: dict[tuple[str, datetime], tuple[float, ...]] = {}
        session.limit_time(time_limit_s)
        self.use_policy(Policy())

    def use_policy(self, policy: Policy) -> None:
        self.policy, self._judge, self._placed = policy, Classifier(policy), 0
        self._versions: dict[str, tuple[Rule, str]] = {}
        self._session.run_script("alerts/forget_policy")
        declared = fields_of(policy.services, name=TEXT, read_only=TRUTH)
        self._session.run("alerts/declare_services", declared=declared)

    def version(self, rule: Rule) -> str:
        """Changes with anything but the events that could change what the rule sees."""
        known, version = self._versions.get(rule.name, (None, ""))
        if known is not rule:
            entries = [_as_it_concerns(rule, entry) for entry in self.policy.runs]
            # A critical that outlasted one policy is held against the next.
            uses_policy = rule.severity == "critical" or any(t in rule.sql for t in _POLICY_TERMS)
            parts = (
                rule, rule.sql, queries.sql("alerts/terms"),
                uses_policy and self.policy.fingerprint(),
                any(map(any, entries)) and (entries, [entry.match for entry in self.policy.runs]),
            )  # fmt: skip
            version = hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:16]
            self._versions[rule.name] = rule, version
        return version

    def is_pressing(self, rule: Rule, after: int) -> bool:
        return any(
            self._session.finds(rule.urgent_if or "", after=after, **self._given(rule, entry))
            for entry in self._variants(rule)
        )

    @contextmanager
    def catching_up(self, events: int) -> Iterator[None]:
        """With a fixed limit, a rule that once fell far enough behind would fail for ever."""
        is_behind = self._time_limit_s and events > _EVENTS_A_SECOND
        if is_behind:
            self._session.limit_time(self._time_limit_s + events / _EVENTS_A_SECOND)
        try:
            yield
        finally:
            if is_behind:
                self._session.limit_time(self._time_limit_s)

    def ask(self, rule: Rule, after: int | None, upto: int) -> Result:
        """About the changes after a watermark; with none, about everything."""
        if any(term in rule.sql for term in _REQUEST_TERMS):
            self._place_hosts(upto)
        with self._session.transaction(read_only=True):
            span: Row = {}
            if rule.replaces == "span" or "$since" in rule.sql or "$until" in rule.sql:
                [span] = self._session.records("alerts/changed_span", after=after or 0)
            since = BEFORE_ALL if after is None else None
            if rule.replaces == "span" and not span["since"]:
                if not rule.own_sql:
                    return Result(None, since)
                # With no events at all, a user's rule is still tried, so that a fault in it shows.
                span = {"since": END_OF_ALL, "until": END_OF_ALL}
            if rule.replaces == "span":
                reach = span["since"] - timedelta(seconds=rule.looks_ahead_s)
                span["since"] = reach.replace(second=0, microsecond=0)
                since = since or span["since"]
            if "unmatched_runs" in rule.sql:
                span["unmatched_runs"] = self._unmatched_runs()
            found = [
                self._sightings(rule, entry, since, after=after or 0, **span)
                for entry in self._variants(rule)
            ]
        parts = [part for part in found if part]
        return Result(pa.concat_tables(parts) if parts else None, since)

    def watch(self, rule: Rule, now: datetime, sources: pa.Table) -> list[Row]:
        tables = {"sources": sources}
        if "checked_runs" in rule.sql:
            tables["checked_runs"] = self._checked_runs()
            if not tables["checked_runs"]:
                return []
        if "quiet_logs" in rule.sql:
            tables["quiet_logs"] = self._quiet_logs(rule, now)
        given = {"now": now, **tables, **rule.thresholds}
        if rule.possible_if and not self._session.finds(rule.possible_if, **given):
            return []
        return list(self._session.ask(rule.sql, **given).to_pylist())

    def close(self) -> None:
        self._session.close()

    def _checked_runs(self) -> pa.Table:
        """The runs whose policy says how old the last test of their boundary may be."""
        rows = []
        if any(entry.check_every for entry in self.policy.runs):
            for run, _ in self._session.rows("store/run_starts"):
                if (entry := self.policy.for_run(run)) and entry.check_every:
                    rows.append((run, entry.check_every.text, entry.check_every.seconds))
        return table_of(rows, run=TEXT, check_every=TEXT, check_every_s=REAL)

    def _unmatched_runs(self) -> pa.Table:
        """The runs that no entry matches, each with the pattern that comes nearest."""
        patterns = {entry.match.lower(): entry.match for entry in self.policy.runs}
        rows = [
            (run, patterns[difflib.get_close_matches(run.lower(), patterns, 1, 0)[0]])
            for (run,) in (self._session.rows("alerts/run_names") if patterns else ())
            if not self.policy.for_run(run)
        ]
        return table_of(rows, run=TEXT, nearest=TEXT)

    def _quiet_logs(self, rule: Rule, now: datetime) -> pa.Table:
        """How each quiet network log used to report. That reads events, so it is asked once."""
        quiet = self._session.rows("alerts/quiet_logs", now=now, **rule.thresholds)
        self._habits = {
            (sensor, until): self._habits.get((sensor, until))
            or self._session.rows("alerts/log_habit", sensor=sensor, until=until)[0]
            for sensor, until in quiet
        }
        rows = [(sensor, *habit) for (sensor, _), habit in self._habits.items()]
        return table_of(rows, sensor=TEXT, moments=REAL, span_s=REAL, longest_wait_s=REAL)

    def _variants(self, rule: Rule) -> list[RunPolicy | None]:
        """The rule is asked once for each entry that sets its thresholds, and once for the rest."""
        return [None, *(entry for entry in self.policy.runs if rule.name in entry.thresholds)]

    def _given(self, rule: Rule, entry: RunPolicy | None) -> Row:
        thresholds = rule.adjusted(entry.thresholds if entry else {})
        return {"metadata_places": list(metadata.PLACES), **thresholds}

    def _sightings(
        self, rule: Rule, entry: RunPolicy | None, since: datetime | None, /, **arguments: Any
    ) -> pa.Table | None:
        arguments |= self._given(rule, entry)
        if rule.possible_if and not self._session.finds(rule.possible_if, **arguments):
            return None
        rows = _completed(self._session.ask(rule.sql, **arguments))
        if rows and len(self._variants(rule)) > 1:
            import pyarrow.compute as pc  # slow to import

            runs = rows["run"].cast(TEXT)
            own = [run for run in runs.unique().to_pylist() if self._variant(rule, run) is entry]
            rows = rows.filter(pc.is_in(runs, pa.array(own, TEXT)))
        if not rows:
            return None
        return self._session.ask(
            queries.sql("alerts/sighted"),
            found=rows,
            expectations=expected_among(rows, rule.name, self.policy),
            allowed=allowed_among(rows if rule.lowered_by_allow else rows[:0], self.policy),
            rule=rule.name,
            severity=rule.severity,
            since=since or BEFORE_ALL,
        )

    def _variant(self, rule: Rule, run: str | None) -> RunPolicy | None:
        entry = self.policy.for_run(run) if run else None
        return entry if entry and rule.name in entry.thresholds else None

    def _place_hosts(self, upto: int) -> None:
        """SQL cannot match the policy's networks, so each host in a command is judged here."""
        if self._placed >= upto:
            return
        rows = []
        for run, host in self._session.rows("alerts/unplaced", after=self._placed):
            ruling = self._judge.place(run, host)
            listed = (ruling.zone, ruling.boundary) == (ALLOWED, "allowlist")
            rows.append((run, host, ruling.zone, ruling.destination, ruling.dest_service, listed))
        if rows:
            placed = table_of(
                rows,
                run=TEXT,
                host=TEXT,
                zone=TEXT,
                destination=TEXT,
                service=TEXT,
                is_listed=TRUTH,
            )
            self._session.run("alerts/place", placed=placed)
        self._placed = upto


def _as_it_concerns(rule: Rule, entry: RunPolicy) -> tuple[object, ...]:
    expected = [as_json(each) for each in entry.expect if each.rule == rule.name]
    return entry.thresholds.get(rule.name), expected


def _completed(rows: pa.Table) -> pa.Table:
    if missing := [name for name in _REQUIRED if name not in rows.column_names]:
        raise ValueError(f"its result has no column {', '.join(missing)}")
    for name in _OPTIONAL:
        if name not in rows.column_names:
            rows = rows.append_column(name, pa.nulls(len(rows), TEXT))
    return rows
