"""Run the rules, each in its own transaction, and keep the alerts in step with what they find."""

import logging
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial

import duckdb
import pyarrow as pa

from runwatch import words
from runwatch.alerts.rules import FAULT_RULE, Rule
from runwatch.store.session import Session
from runwatch.store.tables import TEXT, table_of

log = logging.getLogger(__name__)

TIME_LIMIT_S = 20
RETRY_AFTER = timedelta(seconds=30)
# Judging the same events twice changes nothing, so a watermark that found nothing may be late.
WATERMARK_LAG = 10_000

Fault = tuple[str, str]  # title, detail


class Engine:
    def __init__(
        self, session: Session, rules: Sequence[Rule], time_limit_s: float = TIME_LIMIT_S
    ) -> None:
        self._session = session
        self._rules = rules
        self._stored: dict[str, int] = dict(session.rows("alerts/watermarks"))
        self._judged = dict(self._stored)
        self._failed: dict[str, tuple[datetime, str]] = {}
        self._faults: Mapping[str, Fault] | None = None
        session.limit_time(time_limit_s)

    @property
    def failures(self) -> dict[str, str]:
        return {name: error for name, (_, error) in self._failed.items()}

    def judge_events(self, seq: int, now: datetime) -> None:
        """Apply the event-time rules to all that has changed, up to a sequence number."""
        for rule in self._rules:
            if rule.clock == "event" and self._judged.get(rule.name, 0) < seq:
                self._guarded(rule, now, partial(self._judge, rule, seq, now))

    def judge_health(self, now: datetime, sources: pa.Table) -> None:
        for rule in self._rules:
            if rule.clock == "wall":
                self._guarded(rule, now, partial(self._watch, rule, now, sources))

    def report_faults(self, now: datetime, others: Mapping[str, Fault]) -> None:
        """Keep one alert for each failing rule, and for each of the monitor's other faults."""
        failing = {
            f"rule {name}": (f"rule {name} is failing, and raises no alerts", error)
            for name, error in self.failures.items()
        }
        faults = {**others, **failing}
        if faults == self._faults:
            return
        rows = [(key, *fault) for key, fault in faults.items()]
        with self._session.transaction():
            table = table_of(rows, key=TEXT, title=TEXT, detail=TEXT)
            found = self._session.arrow("alerts/faults", faults=table, now=now)
            self._apply(FAULT_RULE, found, now, wall=True)
        self._faults = faults

    def acknowledge(self, alert: int, who: str, note: str | None, now: datetime) -> bool:
        """False if there is no such alert, or it is resolved."""
        with self._session.transaction():
            if not self._session.rows("alerts/acknowledge", id=alert, who=who):
                return False
            self._session.run("alerts/log_acknowledgement", id=alert, who=who, note=note, now=now)
        return True

    def _guarded(self, rule: Rule, now: datetime, work: Callable[[], None]) -> None:
        if rule.name in self._failed and abs(now - self._failed[rule.name][0]) < RETRY_AFTER:
            return
        try:
            work()
        except (duckdb.Error, KeyError) as error:
            cause = f"{type(error).__name__}: {words.first_line(error)}"
            log.error("rule %s failed: %s", rule.name, cause)
            self._failed[rule.name] = (now, cause)
        else:
            self._failed.pop(rule.name, None)

    def _judge(self, rule: Rule, seq: int, now: datetime) -> None:
        after = self._judged.get(rule.name, 0)
        with self._session.transaction():
            [(since, until)] = self._session.rows("alerts/changed_span", after=after)
            found = self._session.arrow(
                rule.query, after=after, since=since, until=until, **rule.thresholds
            )
            changed = found.num_rows > 0 and self._apply(rule.name, found, now, wall=False)
            moved = changed or seq - self._stored.get(rule.name, 0) > WATERMARK_LAG
            if moved:
                self._session.run("alerts/set_watermark", rule=rule.name, seq=seq)
        self._judged[rule.name] = seq
        if moved:
            self._stored[rule.name] = seq

    def _watch(self, rule: Rule, now: datetime, sources: pa.Table) -> None:
        with self._session.transaction():
            found = self._session.arrow(rule.query, now=now, sources=sources, **rule.thresholds)
            self._apply(rule.name, found, now, wall=True)

    def _apply(self, rule: str, found: pa.Table, now: datetime, *, wall: bool) -> bool:
        changed = self._session.arrow("alerts/compare", found=found, rule=rule, wall=wall, now=now)
        if changed.num_rows:
            self._session.run("alerts/apply", changed=changed, rule=rule)
            if changed["change"].null_count < changed.num_rows:
                self._session.run("alerts/log", changed=changed, now=now)
        return bool(changed.num_rows)
