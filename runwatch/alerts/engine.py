"""Run the rules, each on its own, and keep the alerts in step with what they find."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime, timedelta
from functools import cached_property, partial

import duckdb
import pyarrow as pa

from runwatch import words
from runwatch.alerts.changes import Alert
from runwatch.alerts.evaluation import Evaluator
from runwatch.alerts.rules import FAULT_RULE, Rule
from runwatch.alerts.triage import NoSuchAlertError, Triage
from runwatch.alerts.writer import AlertWriter
from runwatch.store.commit import POLICY
from runwatch.store.session import Session

log = logging.getLogger(__name__)

TIME_LIMIT_S = 20
# A user's rule that takes longer is set aside, to run where it holds up nothing but its like.
BRIEF_LIMIT_S = 2
RETRY_AFTER = timedelta(seconds=30)
# The wait doubles each time that such a rule runs out of time, since every try takes the cores.
LONGEST_RETRY_AFTER = timedelta(minutes=16)
# Judging the same events twice changes nothing, so a watermark need not be stored each time.
WATERMARK_LAG = 10_000
# A flood can make a rule so slow on the writer's thread that every other alert waits for it. Past
# this time it is left to the rule loop for a while.
HURRIED_S = 1.0
UNHURRIED_OVER_COST = 20
# Likewise one that has this much to judge, as after an upgrade.
MOST_HURRIED_EVENTS = 2_000_000
# In a dense run, a few rules cost far more than the rest, and so take their turns less often.
COSTLY_S = 2.5
REST_OVER_COST = 12
LONGEST_REST_S = 300
# How the keys of faults that page begin. A stop acknowledges its alert, so one that has not worked
# must page in that alert's place.
CRITICAL_FAULTS = ("stop ", "fleet ", "critical ")

Fault = tuple[str, str]  # title, detail
# For each event type, the sequence number of its latest change.
Changed = Mapping[str, int]


class _Lane:
    """The urgent rules and the others each have a connection, so neither waits for the other."""

    def __init__(self, session: Session, time_limit_s: float) -> None:
        self.lock = threading.Lock()
        self.session = Session(session.connection.cursor())
        self.policy_seq: int | None = None
        self._time_limit_s = time_limit_s

    @cached_property
    def evaluator(self) -> Evaluator:
        """Made on first use, under the lock, since a command that handles an alert runs no rule."""
        return Evaluator(self.session, self._time_limit_s)

    @contextmanager
    def hurried(self, limit_s: float) -> Iterator[None]:
        self.evaluator  # noqa: B018 (making it sets the usual limit)
        self.session.limit_time(limit_s)
        try:
            yield
        finally:
            self.session.limit_time(self._time_limit_s)


class Engine:
    """With a `brief_limit_s`, some thread must keep calling `judge_aside`."""

    def __init__(
        self,
        session: Session,
        rules: Sequence[Rule],
        time_limit_s: float = TIME_LIMIT_S,
        brief_limit_s: float | None = None,
    ) -> None:
        self._writer = AlertWriter(session, rules)
        self._urgent, self._patterns = _Lane(session, time_limit_s), _Lane(session, time_limit_s)
        self._slow, self._brief_limit_s = _Lane(session, time_limit_s), brief_limit_s
        # The rules that are set aside, each with how long it waits after a failure.
        self._aside: dict[str, timedelta] = {}
        self._sources: pa.Table | None = None
        self._stored = self._writer.watermarks()
        self._judged = dict(self._stored)
        self._failed: dict[str, tuple[datetime, str]] = {}
        self._looked: dict[str, int] = {}  # how far each rule's urgent_if has been asked
        self._unhurried_until: dict[str, float] = {}
        self._resting_until: dict[str, float] = {}
        self._taking_in = threading.Lock()
        self._cover_checked = 0

    @property
    def failures(self) -> dict[str, str]:
        return {name: error for name, (_, error) in dict(self._failed).items()}

    def when_alerts_change(self, listener: Callable[[], None]) -> None:  # only for callers
        """It is called once the change is committed, on whichever thread made it."""
        self._writer.listener = listener

    def on_notification_queued(self, listener: Callable[[], None]) -> None:
        """Likewise, but only for a change that calls for a person."""
        self._writer.summons_listener = listener

    def use_rules(self, rules: Sequence[Rule]) -> None:
        """A rule that is new or has changed judges all that is stored."""
        self._writer.rules, self._failed, self._aside, self._resting_until = rules, {}, {}, {}

    @property
    def skews(self) -> Collection[timedelta]:
        """How far the senders' clocks are behind: nothing, for those that are right."""
        return self._writer.skews

    def allow_for_clocks(self, behind_s: Iterable[float], now: datetime) -> None:
        """What a slow clock dates as old has only just happened."""
        minutes = {0, *(round(seconds / 60) for seconds in behind_s)}
        self._writer.use_skews({timedelta(minutes=each) for each in minutes}, now)

    def retry_now(self) -> None:
        """A rule that failed only because the database did must not wait its turn."""
        self._failed = {name: it for name, it in dict(self._failed).items() if name in self._aside}

    def judge_events(self, changed: Changed, now: datetime) -> None:
        self.judge_urgent(changed, now)
        self.judge_patterns(changed, now)

    def judge_urgent(self, changed: Changed, now: datetime) -> None:
        self._judge_lane(self._urgent, changed, now)

    def judge_patterns(self, changed: Changed, now: datetime, *, paced: bool = False) -> None:
        """May be called from any thread. `paced` passes over a costly rule that has just run."""
        self._judge_lane(self._patterns, changed, now, paced=paced)
        if self._cover_checked < (traffic := changed.get("network", 0)):
            self._writer.check_cover(now, self._cover_checked)
            self._cover_checked = traffic

    def judge_aside(self, changed: Changed, now: datetime) -> None:
        """The rules that are set aside, with the full time limit."""
        if self._aside:
            self._judge_lane(self._slow, changed, now)
            self._watch_all(self._slow, now)

    def interrupt_aside(self) -> None:
        self._slow.session.connection.interrupt()

    def judge_health(self, now: datetime, sources: pa.Table) -> None:
        self._sources = sources
        self._watch_all(self._urgent, now)
        self._writer.wake(now)

    def report_faults(self, now: datetime, others: Mapping[str, Fault]) -> None:
        """Keep one alert for each failing rule, and for each of the monitor's other faults."""
        failing = {
            f"rule {name}": (f"rule {name} is failing, and raises no alerts", error)
            for name, error in self.failures.items()
        }
        found = [
            Alert(key, _fault_severity(key), None, None, None, title, detail, now, now, now, 1)
            for key, (title, detail) in {**others, **failing}.items()
        ]
        self._writer.keep_spells(FAULT_RULE, found, now)

    def handle(self, handling: Triage, now: datetime) -> None:
        """May be called from any thread."""
        self._writer.handle(handling, now)

    def acknowledge(self, alert: int, who: str, note: str | None, now: datetime) -> bool:
        try:
            self.handle(Triage("ack", alert, who, note), now)
        except NoSuchAlertError:
            return False
        return True

    def close(self) -> None:
        for lane in (self._urgent, self._patterns, self._slow):
            lane.session.close()

    def _judge_lane(
        self, lane: _Lane, changed: Changed, now: datetime, *, paced: bool = False
    ) -> None:
        with lane.lock:
            if lane.policy_seq != changed.get(POLICY, 0):
                lane.evaluator.use_policy(self._writer.policy())
                lane.policy_seq = changed.get(POLICY, 0)
            for rule in self._writer.rules:
                began = time.monotonic()
                is_resting = paced and began < self._resting_until.get(rule.name, 0)
                if rule.clock == "event" and self._belongs(rule, lane) and not is_resting:
                    self._guarded(lane, rule, now, partial(self._judge, lane, rule, changed, now))
                    if paced and (took_s := time.monotonic() - began) > COSTLY_S:
                        rest_s = min(REST_OVER_COST * took_s, LONGEST_REST_S)
                        self._resting_until[rule.name] = began + took_s + rest_s

    def _watch_all(self, lane: _Lane, now: datetime) -> None:
        for rule in self._writer.rules:
            if rule.clock == "wall" and self._belongs(rule, lane):
                self._guarded(lane, rule, now, partial(self._watch, lane, rule, now))

    def _belongs(self, rule: Rule, lane: _Lane) -> bool:
        if rule.name in self._aside:
            return lane is self._slow
        if lane is self._urgent:
            return bool(rule.urgent or rule.urgent_if or rule.clock == "wall")
        return lane is self._patterns and not rule.urgent

    def _guarded(self, lane: _Lane, rule: Rule, now: datetime, work: Callable[[], None]) -> None:
        failed, wait = self._failed.get(rule.name), self._aside.get(rule.name, RETRY_AFTER)
        if failed and abs(now - failed[0]) < wait:
            return
        try:
            work()
        except Exception as error:  # however a rule is wrong, it must not stop the others
            is_slow = isinstance(error, duckdb.InterruptException)
            if is_slow and self._brief_limit(lane, rule):
                log.warning("rule %s is slow, so it now runs apart from the others", rule.name)
                self._aside[rule.name] = RETRY_AFTER
                return
            if is_slow and rule.name in self._aside:
                self._aside[rule.name] = min(2 * wait, LONGEST_RETRY_AFTER)
            cause = f"{type(error).__name__}: {words.first_line(error)}"
            log.error("rule %s failed: %s", rule.name, cause)
            self._failed[rule.name] = (now, cause)
        else:
            self._failed.pop(rule.name, None)

    def _brief_limit(self, lane: _Lane, rule: Rule) -> float | None:
        return self._brief_limit_s if rule.own_sql and lane is not self._slow else None

    def _timed(self, lane: _Lane, rule: Rule, events: int = 0) -> AbstractContextManager[None]:
        limit_s = self._brief_limit(lane, rule)
        return lane.hurried(limit_s) if limit_s else lane.evaluator.catching_up(events)

    def _judge(self, lane: _Lane, rule: Rule, changed: Changed, now: datetime) -> None:
        seq = max((changed[kind] for kind in rule.reads), default=0)
        version = lane.evaluator.version(rule)
        if rule.follows:
            # It goes no further than the rule that it reads, and starts again whenever that does.
            led_to, leader = self._judged.get(rule.follows, (0, None))
            seq, version = min(seq, led_to), f"{version} {leader}"
        after, judged_as = mark = self._judged.get(rule.name, (0, None))
        is_new = judged_as != version
        if (after >= seq and not is_new) or not (seq or rule.own_sql):
            return
        is_hurried, began = lane is self._urgent and rule.urgent_if, time.monotonic()
        if is_hurried:
            is_long = (seq if is_new else seq - after) > MOST_HURRIED_EVENTS
            if is_long or began < self._unhurried_until.get(rule.name, 0):
                return
            looked = max(after, self._looked.get(rule.name, 0))
            self._looked[rule.name] = seq
            with self._timed(lane, rule):
                if looked >= seq or not lane.evaluator.is_pressing(rule, looked):
                    return
        with self._timed(lane, rule, seq if is_new else seq - after):
            answer = lane.evaluator.ask(rule, None if is_new else after, changed.get("action", 0))
        if is_hurried and (took_s := time.monotonic() - began) > HURRIED_S:
            self._unhurried_until[rule.name] = time.monotonic() + UNHURRIED_OVER_COST * took_s
        with self._taking_in:
            # The writer may have run this rule meanwhile, on events that this answer lacks.
            if lane is not self._urgent and self._judged.get(rule.name, mark) != mark:
                return
            due = is_new or seq - self._stored[rule.name][0] > WATERMARK_LAG
            if due or answer.sightings or answer.since:
                self._writer.take_in(rule, answer, now, (seq, version) if due else None, after)
            self._judged[rule.name] = seq, version
            if due:
                self._stored[rule.name] = seq, version

    def _watch(self, lane: _Lane, rule: Rule, now: datetime) -> None:
        with lane.lock, self._timed(lane, rule):
            found = [Alert(**row) for row in lane.evaluator.watch(rule, now, self._sources)]
        self._writer.keep_spells(rule.name, found, now)


def _fault_severity(key: str) -> str:
    return "critical" if key.startswith(CRITICAL_FAULTS) else "warning"
