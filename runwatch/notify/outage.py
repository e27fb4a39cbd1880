"""Page that the monitor itself is down. It keeps no record, as the database may be the cause."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from runwatch import words
from runwatch.notify import sender, targets
from runwatch.notify.background import BackgroundCall
from runwatch.notify.outbox import backoff
from runwatch.notify.receipts import Receipt
from runwatch.notify.routing import wait_s
from runwatch.notify.templates import Notification, Templates
from runwatch.policy.model import Notify

log = logging.getLogger(__name__)

# Trouble that the next try mends wakes nobody.
GRACE_S = 2.0
# The calm that ends a spell. It grows with each recent one, so that flapping makes no storm.
FIRST_CALM_S, CALM_FACTOR, LONGEST_CALM_S = 1.0, 8, 900.0
REMEMBERED_S = 3600.0


@dataclass
class _Line:
    """What one target believes, what it is owed, and what is on its way to it."""

    knows_trouble: bool = False
    alarm: Receipt | None = None
    relief: Receipt | None = None
    call: BackgroundCall | None = None
    carried: Receipt | None = None
    carries_alarm: bool = False
    failures: int = 0
    next_try_s: float = 0


class OutageNotifier:
    """`notify.urls` hear of a spell at once. With `escalate_urls`, they hear again after each
    `escalate_after`. Everyone who heard of it hears that it is over.

    The arguments come from the process that this one replaces, so that restarting again and again
    does not put off the escalation.
    """

    def __init__(
        self,
        told: Iterable[str] = (),
        began: datetime | None = None,
        announced_s: float | None = None,
    ) -> None:
        self._lines = {id_: _Line(knows_trouble=True) for id_ in told}
        self._trouble = "runwatch had to restart itself"
        self._is_on = bool(self._lines) or announced_s is not None
        self._is_escalated = False
        self.began, self.announced_s = began, announced_s
        self._differs_since_s: float | None = None
        self._ends_s: list[float] = []

    @property
    def told(self) -> list[str]:
        return [id_ for id_, line in self._lines.items() if line.knows_trouble]

    def turn(
        self,
        trouble: str | None,
        notify: Notify,
        wording: Templates,
        now: datetime,
        steady_s: float,
    ) -> None:
        """`steady_s` is a reading of a clock that never jumps."""
        self._follow(trouble, now, steady_s)
        is_announced = bool(trouble) and self._announce_if_due(notify, steady_s)
        reached = targets.reached_by(notify, "urls")
        if self._is_escalated:
            reached += targets.reached_by(notify, "escalate_urls")
        for id_, target in targets.distinct(notify).items():
            line = self._lines.setdefault(id_, _Line())
            if line.call and line.call.is_over(now):
                self._land(target, line, steady_s)
            # An alarm stays owed after the spell, to a target that has not been reached at all.
            is_unaware = not (line.knows_trouble or line.alarm)
            if self._is_on and id_ in reached and (is_announced or is_unaware):
                line.alarm, line.relief, line.next_try_s = Receipt(), None, 0
            elif not self._is_on and line.knows_trouble:
                line.alarm, line.relief = None, line.relief or Receipt()
            owed = line.alarm or (None if self._is_on else line.relief)
            if owed and not line.call and steady_s >= line.next_try_s:
                page = self._alarm(notify, wording, now) if line.alarm else self._relief(wording)
                line.carried, line.carries_alarm = owed, bool(line.alarm)
                line.call = BackgroundCall(partial(sender.send, target, page, owed), now, line=id_)

    def _announce_if_due(self, notify: Notify, steady_s: float) -> bool:
        last_s = self.announced_s
        if not self._is_on or (last_s is not None and steady_s - last_s < wait_s(notify)):
            return False
        self._is_escalated, self.announced_s = last_s is not None, steady_s
        return True

    def _follow(self, trouble: str | None, now: datetime, steady_s: float) -> None:
        self._trouble = trouble or self._trouble
        if bool(trouble) == self._is_on:
            self._differs_since_s = None
            return
        if self._differs_since_s is None:
            self._differs_since_s = steady_s
        self._ends_s = [end for end in self._ends_s if steady_s - end < REMEMBERED_S]
        calm_s = min(FIRST_CALM_S * CALM_FACTOR ** len(self._ends_s), LONGEST_CALM_S)
        if steady_s - self._differs_since_s >= (GRACE_S if trouble else calm_s):
            self._is_on, self._differs_since_s = bool(trouble), None
            if trouble:
                self.began = now
            else:
                self._ends_s.append(steady_s)
                self.announced_s, self._is_escalated = None, False

    def _land(self, target: targets.Target, line: _Line, steady_s: float) -> None:
        error, line.call = line.call and line.call.error, None
        if line.carries_alarm and line.carried and line.carried.delivered:
            line.knows_trouble = True  # some of its recipients do, even if others failed
        if not error:
            line.knows_trouble, line.failures, line.relief = line.carries_alarm, 0, None
            if line.alarm is line.carried:
                line.alarm = None
            return
        if not line.failures:
            log.error("a page to %s failed, and will be tried again: %s", target.label, error)
        line.next_try_s = steady_s + backoff(line.failures).total_seconds()
        line.failures += 1

    def _alarm(self, notify: Notify, wording: Templates, now: datetime) -> Notification:
        lines = (
            f"Since: {words.stamp(self.began or now)}",
            f"Monitor: {wording.url}",
            "What to do: Fix the cause. Until then a breach pages nobody, so pause any run that "
            "must not go unwatched. Events wait in Kafka, in their files and with their senders.",
            f"This repeats every {words.span(wait_s(notify))} until it is over.",
        )
        mark = " (escalated)" if self._is_escalated else ""
        title = f"CRITICAL{mark} runwatch is not watching: {wording.safe(self._trouble)}"
        return Notification("critical", title, "\n".join(lines))

    def _relief(self, wording: Templates) -> Notification:
        lines = (
            f"What was wrong: {wording.safe(self._trouble)}",
            f"Monitor: {wording.url}",
            "What waited is being read now, and pages if it holds a critical.",
        )
        return Notification("info", "RESOLVED runwatch is watching again", "\n".join(lines))
