"""The queue of alerts, and the one that is open."""

from runwatch.alerts.rules import FAULT_RULE
from runwatch.dashboard.views.look import Content, Look
from runwatch.monitor.evidence import Evidence, evidence_of
from runwatch.monitor.expect_proposals import proposal_for
from runwatch.stops.states import STUCK, decisions_of
from runwatch.store.session import Row

ROWS = 50
SHOWS = {"queue": "Need a person", "info": "Info", "resolved": "Resolved", "all": "All"}


def content(look: Look) -> Content:
    show, paging = look.address.choice("show", SHOWS), look.page_of(ROWS)
    given, chosen = look.address.text, look.address.number("alert")
    whose = (given("of") or "", given("agent") or "")
    evidence = evidence_of(look.session, chosen, look.monitor.rules, whose) if chosen else None
    context = {
        "shows": SHOWS,
        "show": show,
        "paging": paging,
        "counts": look.read("alert_counts", **look.bounds)[0],
        "queue": look.read("alert_queue", show=show, **look.bounds, **paging),
        "evidence": evidence,
    }
    return Content("alerts", context | (_particulars(look, evidence) if evidence else {}))


def _particulars(look: Look, evidence: Evidence) -> dict[str, object]:
    alert, run, cause = evidence.alert, evidence.focus["run"], evidence.cause
    is_named = cause and cause.linked_by == "name"
    agent = evidence.focus["agent"] or (cause.agent if cause and is_named else None)
    # These clear by themselves, and tell of the monitoring rather than of an agent.
    spells = (FAULT_RULE, *(rule.name for rule in look.monitor.rules if rule.clock == "wall"))
    is_spell = alert["rule"] in spells
    proposal = (
        None if is_spell else proposal_for(look.session, look.monitor.policy, alert, look.now)
    )
    return {
        "run": run,
        "agent": agent,
        "is_spell": is_spell,
        "bytes_out": look.session.value("console/alert_bytes", id=alert["id"]),
        "decisions": _decisions_on(look, alert["id"], run, agent),
        "subject": next(iter(look.read("agent", run=run, agent=agent)), None),
        "proposal": proposal,
    }


def _decisions_on(look: Look, alert: int, run: str | None, agent: str | None) -> list[Row]:
    """Those made from the alert, and those on its agent or its whole run."""
    decided = decisions_of(look.session, look.now, look.monitor.policy, run=run)
    # The monitor's own alert on a stop that has not worked is where that stop is mended.
    if (stuck := look.session.value("console/stuck_stop", id=alert)) is not None:
        return [row for row in decided if (row["id"] == stuck if stuck else row["state"] in STUCK)]
    return [
        row for row in decided if row["alert"] == alert or (run and row["agent"] in (None, agent))
    ]
