"""A critical that nobody takes goes to the next person, again and again."""

from collections.abc import Sequence
from datetime import datetime

from runwatch.paging import outbox
from runwatch.policy.model import Notify
from runwatch.store.session import Session

DEFAULT_AFTER_S = 600


def start_clocks(
    session: Session, afresh: Sequence[int], ongoing: Sequence[int], now: datetime
) -> None:
    """An ongoing alert keeps its clock, if it has one."""
    session.run("paging/stop_clocks", afresh=afresh)
    session.run("paging/start_clocks", alerts=[*afresh, *ongoing], now=now)


def wait_s(notify: Notify) -> float:
    return notify.escalate_after.seconds if notify.escalate_after else DEFAULT_AFTER_S


def escalate(session: Session, notify: Notify, now: datetime) -> list[int]:
    """Returns the alerts whose time had come."""
    session.run("paging/stop_clocks", afresh=[])
    after_s = wait_s(notify)
    calls = [
        outbox.Call(alert, "escalate_urls", "escalated" if count == 1 else "repeated", "critical")
        for alert, count in session.rows("paging/escalate", after_s=after_s, now=now)
    ]
    outbox.add(session, calls, notify, now, supersede=False)
    return [call.alert for call in calls]
