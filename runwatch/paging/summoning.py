"""Turn each new summons into outbox rows, and start the clock on a live critical."""

from datetime import datetime

from runwatch.paging import escalating, outbox
from runwatch.policy.model import Notify
from runwatch.store.session import Session

_AUDIENCE = {"critical": "urls", "warning": "warning_urls"}


def answer(session: Session, notify: Notify, now: datetime) -> None:
    summons = session.rows("paging/summons")
    calls: dict[int, outbox.Call] = {}
    afresh, ongoing = [], []
    for alert, reason, severity, late, _ in summons:
        if reason == "ongoing":
            ongoing.append(alert)
        elif severity in _AUDIENCE:
            calls[alert] = outbox.Call(alert, _AUDIENCE[severity], reason, severity, late)
            if severity == "critical" and not late:
                afresh.append(alert)
    if summons:
        outbox.add(session, list(calls.values()), notify, now, supersede=True)
        session.run("paging/set_position", summons=summons[-1][-1])
    if afresh or ongoing:
        escalating.start_clocks(session, afresh, ongoing, now)
