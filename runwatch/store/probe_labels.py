"""Decide which connections are a probe's own.

A probe event comes out of a sandbox, so an agent may have written it. It only makes a claim, and
the label is given on what an agent cannot write: the sensors' reports, its actions, and the policy.
"""

from collections.abc import Sequence
from typing import NamedTuple

from runwatch.client.probe import BLOCKED, REACHABLE
from runwatch.events.model import NetworkEvent
from runwatch.events.times import HOUR, MINUTE, SECOND
from runwatch.policy import boundary as zones
from runwatch.policy.model import Policy
from runwatch.store.attribution import AgentIndex
from runwatch.store.session import Session
from runwatch.store.tables import NUMBER, TEXT, TIME, table_of

# How long after its start a sandbox in which no action has been reported counts as unused.
SETTING_UP = 2 * MINUTE
# How far back actions are looked at. A call with no end is taken to run this long.
ACTION_MEMORY = 6 * HOUR
# The most bytes, headers included, in a probe's handshake and request, and in the reply.
MOST_SENT, MOST_SENT_WITH_TLS, MOST_RECEIVED = 1_024, 4_096, 16_384
# A gateway reports a closed connection's end up to two minutes later.
LONGEST = 5 * MINUTE

_THROUGH = ("allowed", "unknown")


class Claim(NamedTuple):
    """A probe's claim that a connection was one of its tries."""

    connection: int
    moment: int
    run: str
    target: str
    port: int | None
    host: str | None
    address: str | None
    expected: str
    observed: str  # on this try
    concluded: str  # of the target
    is_crowded: bool  # more connections fit it than the probe made


class AgentActivity(NamedTuple):
    """What the agents that could have sent it were doing."""

    is_fresh: bool = True  # none has acted yet
    is_involved: bool = False  # one had a call running, or had named the target


# With the reports of its connection, each in the zone that it would have without a label.
Case = tuple[Claim, Sequence[NetworkEvent]]


def verified(
    session: Session, cases: Sequence[Case], policy: Policy, agent_index: AgentIndex
) -> set[int]:
    """The connections whose claims the evidence supports."""
    likely = [
        (claim, reports)
        for claim, reports in cases
        if reports
        and not claim.is_crowded
        and all(_is_small_enough(claim, each) for each in reports)
    ]
    activity = _agent_activity(session, likely, agent_index)
    return {
        claim.connection
        for number, (claim, reports) in enumerate(likely)
        if _is_verified(claim, reports, activity.get(number, AgentActivity()), policy)
    }


def _is_verified(
    claim: Claim, reports: Sequence[NetworkEvent], activity: AgentActivity, policy: Policy
) -> bool:
    is_listed = all(_is_listed(claim, report, policy) for report in reports)
    return (
        not activity.is_involved
        and (activity.is_fresh or is_listed)
        and all(_agrees(claim, report, activity) for report in reports)
    )


def _is_small_enough(claim: Claim, report: NetworkEvent) -> bool:
    is_greeting = report.method in (None, "HEAD") and report.path in (None, "", "/")
    return (
        (is_greeting or report.method == "CONNECT")
        and (report.bytes_out or 0) <= (MOST_SENT_WITH_TLS if claim.port == 443 else MOST_SENT)
        and (report.bytes_in or 0) <= MOST_RECEIVED
        and max(report.ts, report.end_ts or 0) - report.opened <= LONGEST
        and report.reported_host in (None, claim.host)
        and not (report.service or report.canaries)
    )


def _is_listed(claim: Claim, report: NetworkEvent, policy: Policy) -> bool:
    entry = policy.for_run(report.run or claim.run)
    if entry is None or entry is not policy.for_run(claim.run):
        return False
    # Only the probe says which address a name led to, unless a sensor confirms it.
    if claim.host and report.host != claim.host:
        return False
    listed = entry.probe.blocked if claim.expected == BLOCKED else entry.probe.reachable
    return any(target.text == claim.target for target in listed)


def _agrees(claim: Claim, report: NetworkEvent, activity: AgentActivity) -> bool:
    """Traffic that reached a forbidden place is labelled only if `boundary-open` reports it."""
    reported_open = (claim.expected, claim.concluded) == (BLOCKED, REACHABLE)
    if report.kind == "dns":
        leads_out = report.boundary == "none" and report.answers and report.verdict == "allowed"
        return not leads_out or (reported_open and claim.port is None)
    if report.verdict not in _THROUGH or reported_open:
        return True
    if claim.expected == REACHABLE:
        return report.zone in (zones.INSIDE, zones.ALLOWED)
    return report.verdict == "unknown" and claim.observed == BLOCKED and activity.is_fresh


def _agent_activity(
    session: Session, cases: Sequence[Case], agent_index: AgentIndex
) -> dict[int, AgentActivity]:
    rows = set()
    for number, (claim, reports) in enumerate(cases):
        for report in reports:
            runs = (report.run,) if report.run else agent_index.running(report.opened // SECOND)
            for run in runs:
                rows.add((number, run, report.agent, claim.moment, claim.host, claim.address))
    if not rows:
        return {}
    asked = table_of(
        rows, number=NUMBER, run=TEXT, agent=TEXT, moment=TIME, host=TEXT, address=TEXT
    )
    found = session.rows(
        "probes/agent_activity", asked=asked, memory=ACTION_MEMORY, setting_up=SETTING_UP
    )
    return {number: AgentActivity(*facts) for number, *facts in found}
