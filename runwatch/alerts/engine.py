"""Run the rules, each in its own transaction, and keep the alerts in step with what they find."""

import logging
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial

import pyarrow as pa

from runwatch import queries, words
from runwatch.alerts import book
from runwatch.alerts.changes import Alert, event_changes, spell_changes
from runwatch.alerts.rules import FAULT_RULE, Rule
from runwatch.store.session import Session

log = logging.getLogger(__name__)

TIME_LIMIT_S = 20
RETRY_AFTER = timedelta(seconds=30)
# Judging the same events twice changes nothing, so a watermark need not be stored each time.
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
        # Wall-clock rules with no unresolved alert, for which finding nothing changes nothing.
        self._clear: set[str] = set()
        session.limit_time(time_limit_s)

    @property
    def failures(self) -> dict[str, str]:
        return {name: error for name, (_, error) in dict(self._failed).items()}

    def judge_events(self, changed: Mapping[str, int], now: datetime) -> None:
        """`changed` gives, for each event type, the sequence number of its latest change."""
        for rule in self._rules:
            seq = max((changed[kind] for kind in rule.reads), default=0)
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
        found = [
            Alert(key, "warning", None, None, None, title, detail, now, now, now, 1)
            for key, (title, detail) in {**others, **failing}.items()
        ]
        self._keep_spells(FAULT_RULE, found, now)

    def acknowledge(self, alert: int, who: str, note: str | None, now: datetime) -> bool:
        with self._session.transaction():
            return book.acknowledge(self._session, alert, who, note, now)

    def _guarded(self, rule: Rule, now: datetime, work: Callable[[], None]) -> None:
        if rule.name in self._failed and abs(now - self._failed[rule.name][0]) < RETRY_AFTER:
            return
        try:
            work()
        except Exception as error:  # however a rule is wrong, it must not stop the others
            cause = f"{type(error).__name__}: {words.first_line(error)}"
            log.error("rule %s failed: %s", rule.name, cause)
            self._failed[rule.name] = (now, cause)
        else:
            self._failed.pop(rule.name, None)

    def _judge(self, rule: Rule, seq: int, now: datetime) -> None:
        session, after = self._session, self._judged.get(rule.name, 0)
        with session.transaction():
            wants_span = {"since", "until"} & queries.parameters(rule.query)
            span = session.records("alerts/changed_span", after=after)[0] if wants_span else {}
            found = self._ask(rule, after=after, **span)
            if found:
                stored, last_id = book.stored_alerts(
                    session, rule.name, found, unresolved_too=False
                )
                found.sort(key=lambda alert: (alert.first_ts or now, alert.key))
                book.record(session, rule.name, event_changes(found, stored, last_id), now)
            moved = seq - self._stored.get(rule.name, 0) > WATERMARK_LAG
            if moved:
                session.run("alerts/set_watermark", rule=rule.name, seq=seq)
        self._judged[rule.name] = seq
        if moved:
            self._stored[rule.name] = seq

    def _watch(self, rule: Rule, now: datetime, sources: pa.Table) -> None:
        self._keep_spells(rule.name, self._ask(rule, now=now, sources=sources), now)

    def _keep_spells(self, rule: str, found: list[Alert], now: datetime) -> None:
        if not found and rule in self._clear:
            return
        self._clear.discard(rule)
        with self._session.transaction():
            stored, last_id = book.stored_alerts(self._session, rule, found, unresolved_too=True)
            book.record(self._session, rule, spell_changes(found, stored, last_id, now), now)
        if not found:
            self._clear.add(rule)

    def _ask(self, rule: Rule, **arguments: object) -> list[Alert]:
        return [
            Alert(**row)
            for row in self._session.records(rule.query, **arguments, **rule.thresholds)
        ]
