"""Every write of alerts. The writer, the rule loop and people take turns here."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta

from runwatch.alerts import sightings, storage, triage
from runwatch.alerts.changes import Alert, Change, spell_changes
from runwatch.alerts.evaluation import Result
from runwatch.alerts.notification_queue import EventRange, is_current, summoned
from runwatch.alerts.rules import FAULT_RULE, Rule
from runwatch.events.validation import SHAPES
from runwatch.policy.model import Policy
from runwatch.store.commit import stored_policy
from runwatch.store.session import Session

# Its sightings are news to other rules' alerts too.
_WRITE_RULE = "outside-write"


class AlertWriter:
    def __init__(self, session: Session, rules: Sequence[Rule]) -> None:
        self.rules = rules
        self.skews = {timedelta()}
        self._session = session
        self.listener: Callable[[], None] = lambda: None
        self.summons_listener: Callable[[], None] = lambda: None
        self._has_news = self._has_summoned = False
        self._opened_at: int = session.value("store/last_seq")
        self._lock = threading.Lock()
        # Wall-clock rules with no unresolved alert, for which finding nothing changes nothing.
        self._clear: set[str] = set()
        session.run_script("alerts/scope_terms")
        self._recall_handling()

    def watermarks(self) -> dict[str, tuple[int, str | None]]:
        with self._turn() as session:
            return {rule: (seq, v) for rule, seq, v in session.rows("alerts/watermarks")}

    def policy(self) -> Policy:
        with self._turn() as session:
            return stored_policy(session)

    def take_in(
        self,
        rule: Rule,
        answer: Result,
        now: datetime,
        watermark: tuple[int, str] | None,
        after: int = 0,
    ) -> None:
        """`after` is how far the rule had got before this answer."""
        with self._turn() as session:
            answer = sightings.bounded(session, rule.name, answer)
            if (answer.sightings or answer.since) and (
                changes := sightings.take_in(session, rule, answer)
            ):
                self._record(rule.name, changes, now, after=after)
                in_doubt = [alert.id for alert, _ in changes if alert.is_handled]
                if self._has_cover and rule.name == _WRITE_RULE:
                    in_doubt += [alert for (alert,) in session.rows("alerts/scopes_written_to")]
                self._reopen_outgrown(in_doubt, now, after)
            if watermark:
                seq, version = watermark
                session.run("alerts/set_watermark", rule=rule.name, seq=seq, version=version)

    def keep_spells(self, rule: str, found: list[Alert], now: datetime) -> None:
        if not found and rule in self._clear:
            return
        self._clear.discard(rule)
        with self._turn() as session:
            stored, last_id = storage.stored_alerts(session, rule, found, unresolved_too=True)
            self._record(rule, spell_changes(found, stored, last_id, now), now)
        if not found:
            self._clear.add(rule)

    def use_skews(self, skews: set[timedelta], now: datetime) -> None:
        known, self.skews = self.skews, skews
        if skews - known:
            with self._turn() as session:
                for row in session.records("alerts/late"):
                    rule, alert = row.pop("rule"), Alert(**row)
                    if is_current(alert.last_ts, now, skews):
                        self._record(rule, [(alert, None)], now)

    def handle(self, what: triage.Triage, now: datetime) -> None:
        with self._turn() as session:
            triage.handle(session, what, now, self._spell_rules())
            self._recall_handling()

    def check_cover(self, now: datetime, after: int = 0) -> None:
        """Bytes grow without any rule's sightings changing."""
        if self._has_cover:
            with self._turn() as session:
                rows = session.rows("alerts/scopes_with_traffic", after=after)
                self._reopen_outgrown([alert for (alert,) in rows], now, after)

    def wake(self, now: datetime) -> None:
        if self._next_waking and self._next_waking <= now:
            with self._turn() as session:
                for rule, change in triage.woken(session, now):
                    self._record(rule, [change], now, by_sighting=False)
            with self._turn():
                self._recall_handling()

    @contextmanager
    def _turn(self) -> Iterator[Session]:
        with self._lock:
            self._has_news = self._has_summoned = False
            with self._session.transaction():
                yield self._session
            if self._has_summoned:
                self.summons_listener()
            if self._has_news:
                self.listener()

    def _recall_handling(self) -> None:
        [(self._has_cover, self._next_waking)] = self._session.rows("alerts/handled")

    def _spell_rules(self) -> set[str]:
        return {FAULT_RULE, *(rule.name for rule in self.rules if rule.clock == "wall")}

    def _reopen_outgrown(self, among: Sequence[int], now: datetime, after: int) -> None:
        for rule, change in triage.outgrown(self._session, among) if among else ():
            self._record(rule, [change], now, by_sighting=False, after=after)

    def _note_summons(self) -> None:
        self._has_summoned = True

    def _record(
        self,
        name: str,
        changes: Iterable[Change],
        now: datetime,
        *,
        by_sighting: bool = True,
        after: int | None = None,
    ) -> None:
        reads = next((rule.reads for rule in self.rules if rule.name == name), tuple(SHAPES))
        settled = summoned(
            self._session,
            name,
            list(changes),
            now,
            None if name in self._spell_rules() else reads,
            by_sighting=by_sighting,
            skews=self.skews,
            stretch=None if after is None else EventRange(after, max(after, self._opened_at)),
            on_summons=self._note_summons,
        )
        storage.record(self._session, name, settled, now)
        # Growth is news too where it brings an imported or a late alert into the present.
        self._has_news |= any(word or alert.state == "open" for alert, word in settled)
