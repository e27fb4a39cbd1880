"""Route each queued notification to its targets, and escalate a critical that nobody handles."""

from datetime import datetime

from runwatch.notify import outbox
from runwatch.policy.model import Notify
from runwatch.store.session import Session

DEFAULT_ESCALATE_AFTER_S = 600

_AUDIENCE = {"critical": "urls", "warning": "warning_urls"}


def route_queued(session: Session, notify: Notify, now: datetime) -> None:
    """Turn new rows of `notification_queue` into outbox rows, and start escalation timers."""
    queued = session.rows("notify/queued")
    entries: dict[int, outbox.Entry] = {}
    restarted, ongoing = [], []
    for alert, reason, severity, late, _ in queued:
        if reason == "ongoing":
            ongoing.append(alert)
        elif severity in _AUDIENCE:
            entries[alert] = outbox.Entry(alert, _AUDIENCE[severity], reason, severity, late)
            if severity == "critical" and not late:
                restarted.append(alert)
    if queued:
        outbox.add(session, list(entries.values()), notify, now, supersede=True)
        session.run("notify/set_position", last_id=queued[-1][-1])
    if restarted or ongoing:
        # An ongoing alert keeps its timer, if it has one.
        session.run("notify/stop_timers", restarted=restarted)
        session.run("notify/start_timers", alerts=[*restarted, *ongoing], now=now)


def escalate(session: Session, notify: Notify, now: datetime) -> list[int]:
    """Returns the alerts whose timers ran out."""
    session.run("notify/stop_timers", restarted=[])
    due = session.rows("notify/escalate", after_s=escalate_after_s(notify), now=now)
    entries = [
        outbox.Entry(alert, "escalate_urls", "escalated" if count == 1 else "repeated", "critical")
        for alert, count in due
    ]
    outbox.add(session, entries, notify, now, supersede=False)
    return [entry.alert for entry in entries]


def escalate_after_s(notify: Notify) -> float:
    return notify.escalate_after.seconds if notify.escalate_after else DEFAULT_ESCALATE_AFTER_S
