"""Turn each new summons into outbox rows, and start the clock on a live critical."""

from collections.abc import Sequence
from datetime import datetime

from runwatch.notify import outbox
from runwatch.policy.model import Notify
from runwatch.store.session import Session

_AUDIENCE = {"critical": "urls", "warning": "warning_urls"}

DEFAULT_AFTER_S = 600


def answer(session: Session, notify: Notify, now: datetime) -> None:
    summons = session.rows("notify/queued")
    calls: dict[int, outbox.Entry] = {}
    afresh, ongoing = [], []
    for alert, reason, severity, late, _ in summons:
        if reason == "ongoing":
            ongoing.append(alert)
        elif severity in _AUDIENCE:
            calls[alert] = outbox.Entry(alert, _AUDIENCE[severity], reason, severity, late)
            if severity == "critical" and not late:
                afresh.append(alert)
    if summons:
        outbox.add(session, list(calls.values()), notify, now, supersede=True)
        session.run("notify/set_position", last_id=summons[-1][-1])
    if afresh or ongoing:
        start_clocks(session, afresh, ongoing, now)


def start_clocks(
    session: Session, afresh: Sequence[int], ongoing: Sequence[int], now: datetime
) -> None:
    """An ongoing alert keeps its clock, if it has one."""
    session.run("notify/stop_clocks", afresh=afresh)
    session.run("notify/start_clocks", alerts=[*afresh, *ongoing], now=now)


def wait_s(notify: Notify) -> float:
    return notify.escalate_after.seconds if notify.escalate_after else DEFAULT_AFTER_S


def escalate(session: Session, notify: Notify, now: datetime) -> list[int]:
    """Returns the alerts whose time had come."""
    session.run("notify/stop_clocks", afresh=[])
    after_s = wait_s(notify)
    calls = [
        outbox.Entry(alert, "escalate_urls", "escalated" if count == 1 else "repeated", "critical")
        for alert, count in session.rows("notify/escalate", after_s=after_s, now=now)
    ]
    outbox.add(session, calls, notify, now, supersede=False)
    return [call.alert for call in calls]
