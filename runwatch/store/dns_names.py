"""Store DNS answers, and use them to name the addresses that traffic goes to."""

from collections import defaultdict
from collections.abc import Sequence

from runwatch.events import hosts
from runwatch.events.model import NetworkEvent
from runwatch.events.times import DAY, HOUR, SECOND, to_datetime
from runwatch.store.attribution import AgentIndex
from runwatch.store.inbound import is_inbound
from runwatch.store.session import Session
from runwatch.store.tables import NUMBER, TEXT, TIME, table_of

# How long an answer names its address. Clients and connection pools outlast short TTLs.
MEMORY = HOUR
# The client that asked may keep the address for as long as its process lives. The archive's queries
# keep answers for this long too.
CLIENT_MEMORY = 7 * DAY
# A resolver's clock may be a little ahead of the sensor that saw the connection.
SLACK = 2 * SECOND


def learn(
    session: Session, reports: Sequence[NetworkEvent], agent_index: AgentIndex
) -> list[tuple[str, int]]:
    """Store the addresses among the answers, and return each with its time."""
    answered = [
        (report.ts, answer, report.reported_host, report.src_ip)
        for report in reports
        if report.answers
        and report.kind == "dns"
        and report.reported_host
        and report.verdict != "denied"
        # A resolver that an agent runs could give any address an allowed name.
        and not (report.dest_ip and agent_index.holder(report.dest_ip, report.ts, None))
        for answer in report.answers
        if hosts.canonical_address(answer)
    ]
    if answered:
        table = table_of(answered, ts=TIME, address=TEXT, name=TEXT, client=TEXT)
        session.run("ingest/dns_answers", answered=table)
    return [(address, ts) for ts, address, _, _ in answered]


def recall(session: Session, reports: Sequence[NetworkEvent]) -> dict[int, tuple[str, ...]]:
    """By sequence number, the names for each report whose address has no trusted name."""
    asking = [
        report
        for report in reports
        if report.dest_ip and report.kind != "dns" and _lacks_trusted_name(report)
    ]
    if not asking:
        return {}
    moments = [report.opened for report in asking]
    window = {
        "since": to_datetime(min(moments) - MEMORY),
        "until": to_datetime(max(moments) + SLACK),
        "memory": MEMORY,
        "slack": SLACK,
    }
    # Most addresses have had one name, and need no search for each report.
    addresses = table_of([(each,) for each in {r.dest_ip for r in asking}], address=TEXT)
    spans = defaultdict(list)
    for address, name, since, until in session.rows("ingest/sole_names", asked=addresses, **window):
        spans[address].append((name and (name,), since, until))
    found: dict[int, tuple[str, ...]] = {}
    contested = []
    for report in asking:
        for sole, since, until in spans.get(report.dest_ip, ()):
            if since <= report.opened <= until:
                if sole:
                    found[report.seq] = sole
                else:
                    contested.append(report)
                break
    if contested:
        rows = [(r.seq, r.dest_ip, r.src_ip, r.opened, stated_name(r)[0]) for r in contested]
        asked = table_of(rows, seq=NUMBER, address=TEXT, client=TEXT, opened=NUMBER, claim=TEXT)
        for seq, name in session.rows("ingest/names", asked=asked, **window):
            found[seq] = (*found.get(seq, ()), name)
    return found


def recall_own(
    session: Session, reports: Sequence[NetworkEvent], agent_index: AgentIndex
) -> dict[int, tuple[str, ...]]:
    """As `recall`, but from each client's own older lookups. This reads far more rows."""
    rows = [
        (
            r.seq, r.dest_ip, r.src_ip, stated_name(r)[0], r.opened + SLACK,
            max(r.opened - CLIENT_MEMORY, agent_index.held_since(r.src_ip, r.opened)),
        )
        for r in reports
        if r.src_ip and r.dest_ip and r.kind != "dns" and _lacks_trusted_name(r)
    ]  # fmt: skip
    if not rows:
        return {}
    asked = table_of(
        rows, seq=NUMBER, address=TEXT, client=TEXT, claim=TEXT, until=TIME, since=TIME
    )
    found = session.rows(
        "ingest/own_names",
        asked=asked,
        since=to_datetime(min(row[-1] for row in rows)),
        until=to_datetime(max(row[-2] for row in rows)),
    )
    return {seq: (name,) for seq, name in found}


def _lacks_trusted_name(report: NetworkEvent) -> bool:
    name, claimed = stated_name(report)
    return claimed or name is None


def stated_name(report: NetworkEvent) -> tuple[str | None, bool]:
    """The name from this report or another of its connection, and whether it is only claimed."""
    if report.flags and is_inbound(report):
        return None, False  # the name is what the outside called the sandbox
    own = report.reported_host
    if own is None:
        return report.connection_host, bool(report.connection_claimed)
    confirmed = own == report.connection_host and not report.connection_claimed
    return own, report.host_source == "claimed" and not confirmed
