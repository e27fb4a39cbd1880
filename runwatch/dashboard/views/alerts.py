"""The queue of alerts, and the one that is open."""

from runwatch.alerts.rules import FAULT_RULE
from runwatch.dashboard.evidence import evidence_of
from runwatch.dashboard.views.look import Content, Look
from runwatch.monitor.expected import proposal_for
from runwatch.stopping.decisions import STUCK, decisions_of
from runwatch.store.session import Row

ROWS = 50
SHOWS = {"queue": "Need a person", "info": "Info", "resolved": "Resolved", "all": "All"}
# They clear by themselves, and tell of the monitor rather than of an agent.
_SPELLS = ("blind", FAULT_RULE)


def content(look: Look) -> Content:
    show, paging = look.address.choice("show", SHOWS), look.page_of(ROWS)
    context: dict[str, object] = {
        "shows": SHOWS,
        "show": show,
        "paging": paging,
        "counts": look.read("alert_counts", **look.bounds)[0],
        "queue": look.read("alert_queue", show=show, **look.bounds, **paging),
        "evidence": None,
    }
    chosen = look.address.number("alert")
    if chosen and (evidence := evidence_of(look.session, chosen, look.monitor.rules)):
        alert, cause = evidence.alert, evidence.cause
        agent = alert["agent"] or (cause.agent if cause and cause.linked_by == "name" else None)
        is_spell = alert["rule"] in _SPELLS
        context |= {
            "evidence": evidence,
            "agent": agent,
            "is_spell": is_spell,
            "bytes_out": look.session.value("console/alert_bytes", id=chosen),
            "decisions": _decisions_on(look, alert, agent),
            "subject": next(iter(look.read("agent", run=alert["run"], agent=agent)), None),
            "proposal": None
            if is_spell
            else proposal_for(look.session, look.monitor.policy, alert, look.now),
        }
    return Content("alerts", context)


def _decisions_on(look: Look, alert: Row, agent: str | None) -> list[Row]:
    """Those made from the alert, and those on its agent or its whole run."""
    decided = decisions_of(look.session, look.now, look.monitor.policy, run=alert["run"])
    if alert["run"] is None:
        # The monitor's own alert on a stop that has not worked is where that stop is mended.
        return [row for row in decided if row["state"] in STUCK and alert["rule"] == FAULT_RULE]
    return [row for row in decided if row["alert"] == alert["id"] or row["agent"] in (None, agent)]
