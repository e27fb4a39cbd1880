"""Send a kept handover through the notifier, until each target has it."""

import logging
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from runwatch import words
from runwatch.alerts.engine import Fault
from runwatch.handover import storage
from runwatch.handover.browser import BrowserError
from runwatch.handover.period import Period
from runwatch.handover.writer import exported, file_name
from runwatch.monitor.monitor import Monitor
from runwatch.notify import sender, services, targets
from runwatch.notify.background import BackgroundCall
from runwatch.notify.deliveries import FAULT_FAILURES
from runwatch.notify.receipts import Receipt
from runwatch.notify.targets import Target
from runwatch.notify.templates import Notification, defanged
from runwatch.policy.model import Policy
from runwatch.scheduler import backoff_s
from runwatch.store.session import Row, Session
from runwatch.zones import zone_named

log = logging.getLogger(__name__)

# By then the next handovers have replaced it.
GIVE_UP_AFTER = timedelta(hours=24)
# After this many failures the picture may be the cause, so the text is also tried alone.
TRIES_WITH_PICTURE = 2


class _HandoverTarget(Target):
    @property
    def key(self) -> str:
        return f"handover.urls[{self.index}]"


@dataclass(frozen=True)
class _Attempt:
    delivery: Row
    target: Target
    call: BackgroundCall


def targets_of(policy: Policy) -> dict[str, Target]:
    """By id. It never goes to `notify.urls` unasked, since those wake somebody."""
    if policy.handover.urls is None:
        found = [it for it in targets.listed(policy.notify) if it.audience == "warning_urls"]
    else:
        urls = enumerate(policy.handover.urls)
        found = [_HandoverTarget("urls", index, url.strip()) for index, url in urls]
    return {target.id: target for target in reversed(found)}


def enqueue(session: Session, handover: int, policy: Policy, now: datetime) -> None:
    """Within the caller's transaction."""
    for id_, target in targets_of(policy).items():
        session.run("handover/enqueue", handover=handover, target=id_, label=target.label, now=now)


def notification_of(
    entry: Row, redact: Callable[[str], str], public_url: str | None
) -> Notification:
    """The text is complete by itself, since some services take no picture."""
    period = Period(entry["since"], entry["until"], zone_named(entry["zone"]), (), past=False)

    def safe(text: str) -> str:
        return defanged(redact(text))

    lines = [safe(entry["verdict"]), f"Period: {period}"]
    lines += [f"{number}. {safe(todo)}" for number, todo in enumerate(entry["todos"], 1)]
    lines += [f"Notes: {words.shortened(safe(entry['notes']), 500)}"] if entry["notes"] else []
    lines.append(f"Accept it in runwatch, or with: runwatch accept {entry['id']}")
    lines += [f"{public_url.rstrip('/')}/handover?handover={entry['id']}"] if public_url else []
    label = " (synthetic data)" if entry["synthetic"] else ""
    title = f"Shift handover {entry['id']}{label}: {entry['word']}"
    return Notification(entry["tone"], title, "\n".join(lines), may_wake=False)


class Deliveries:
    def __init__(self, monitor: Monitor, on_done: Callable[[], None]) -> None:
        self._monitor = monitor
        self._on_done = on_done
        self._attempts: dict[str, _Attempt] = {}
        self._receipts: dict[tuple[int, str], Receipt] = {}
        self.faults: dict[str, Fault] = {}
        self.is_busy = False

    def step(self, now: datetime) -> None:
        self.collect(now)
        known = targets_of(self._monitor.policy)
        with self._monitor.database.reading() as session:
            waiting = session.records("handover/pending")
        self.is_busy = bool(waiting)
        if not waiting:
            self._receipts.clear()
        self.faults = {
            f"handover {delivery['target']}": (
                f"handovers are not reaching {delivery['label']}",
                f"{delivery['error']}; it is tried again for a day",
            )
            for delivery in waiting
            if delivery["attempts"] >= FAULT_FAILURES
        }
        for delivery in waiting:
            target = known.get(delivery["target"])
            if delivery["target"] in self._attempts:
                continue
            if target is None:
                # The URL was changed, so the new one gets what the old one missed.
                with storage.changing(self._monitor.database) as session:
                    _update(session, delivery, now, state="readdressed")
                    enqueue(session, delivery["handover"], self._monitor.policy, now)
            elif now - delivery["written"] > GIVE_UP_AFTER:
                with storage.changing(self._monitor.database) as session:
                    _update(
                        session,
                        delivery,
                        now,
                        state="abandoned",
                        error=delivery["error"] or "too late",
                    )
            elif delivery["next_try"] <= now:
                self._start(delivery, target, now)

    def collect(self, now: datetime) -> None:
        for id_, attempt in list(self._attempts.items()):
            if not attempt.call.is_over(now):
                continue
            delivery, error = attempt.delivery, attempt.call.error
            with storage.changing(self._monitor.database) as session:
                _update(
                    session, delivery, now, state="waiting" if error else "sent", error=error,
                    attempts=delivery["attempts"] + 1,
                    next_try=now + timedelta(seconds=backoff_s(delivery["attempts"])),
                )  # fmt: skip
            del self._attempts[id_]
            if error and error != delivery["error"]:
                log.error(
                    "handover %d did not reach %s, and will be tried again: %s",
                    delivery["handover"], attempt.target.label, error,
                )  # fmt: skip

    def wait(self, timeout_s: float) -> None:
        for attempt in list(self._attempts.values()):
            attempt.call.wait(timeout_s / len(self._attempts))

    def _start(self, delivery: Row, target: Target, now: datetime) -> None:
        monitor, began = self._monitor, time.monotonic()
        with monitor.database.reading() as session:
            entry = storage.entry_of(session, delivery["handover"])
            texts = storage.texts_of(session, delivery["handover"])
        message = notification_of(entry, monitor.redactor, monitor.policy.notify.public_url)
        picture = None
        if not services.takes_attachments(target.url):
            message = _without_picture(message, "this service takes no attachments")
        else:
            try:
                picture = exported(texts, "png", monitor.policy.handover.browser)
            except BrowserError as error:
                message = _without_picture(message, words.first_line(error))
        may_drop = delivery["attempts"] >= TRIES_WITH_PICTURE
        receipt = self._receipts.setdefault((delivery["handover"], target.id), Receipt())
        work = partial(_send, target, message, receipt, file_name(entry, "png"), picture, may_drop)
        # Drawing must not use up the time that the target has to answer.
        drawn = now + timedelta(seconds=time.monotonic() - began)
        self._attempts[target.id] = _Attempt(
            delivery, target, BackgroundCall(work, drawn, self._on_done)
        )


def _update(session: Session, delivery: Row, now: datetime, **changes: object) -> None:
    session.run("handover/update_delivery", now=now, **{**delivery, **changes})


def _without_picture(message: Notification, cause: str) -> Notification:
    return replace(message, body=f"{message.body}\nNo picture: {cause}")


def _send(
    target: Target,
    message: Notification,
    receipt: Receipt,
    name: str,
    picture: bytes | None,
    may_drop: bool,
) -> str | None:
    if picture is None:
        return sender.send(target, message, receipt)
    with tempfile.TemporaryDirectory(prefix="runwatch-") as folder:
        (path := Path(folder) / name).write_bytes(picture)
        error = sender.send(target, message, receipt, path)
    if error and may_drop:
        return sender.send(target, _without_picture(message, "it could not be delivered"), receipt)
    return error
