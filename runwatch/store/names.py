"""Names learned from DNS answers."""

from collections import defaultdict
from collections.abc import Sequence

from runwatch.events import hosts
from runwatch.events.model import NetworkEvent
from runwatch.events.times import HOUR, SECOND, to_datetime
from runwatch.store.session import Session
from runwatch.store.tables import NUMBER, TEXT, TIME, table_of

# How long an answer names its address. Clients and connection pools outlast short TTLs.
MEMORY = HOUR
# A resolver's clock may be a little ahead of the sensor that saw the connection.
SLACK = 2 * SECOND


def learn(session: Session, reports: Sequence[NetworkEvent]) -> list[tuple[str, int]]:
    """Store the addresses among the answers, and return each with its time."""
    answered = [
        (report.ts, answer, report.reported_host, report.src_ip)
        for report in reports
        if report.answers
        and report.kind == "dns"
        and report.reported_host
        and report.verdict != "denied"
        for answer in report.answers
        if hosts.canonical_address(answer)
    ]
    if answered:
        table = table_of(answered, ts=TIME, address=TEXT, name=TEXT, client=TEXT)
        session.run("ingest/dns_answers", answered=table)
    return [(address, ts) for ts, address, _, _ in answered]


def recall(session: Session, reports: Sequence[NetworkEvent]) -> dict[int, tuple[str, ...]]:
    """By sequence number, the names for each report whose address has no trusted name."""
    # The reports of one connection ask the same question, which goes by the first one's number.
    questions: dict[tuple[str, str | None, int, str | None], int] = {}
    askers = []
    for report in reports:
        if report.dest_ip and report.kind != "dns":
            name, claimed = stated_name(report)
            if claimed or name is None:
                question = (report.dest_ip, report.src_ip, report.opened, name)
                askers.append((report.seq, questions.setdefault(question, report.seq)))
    if not questions:
        return {}
    asked = table_of(questions, address=TEXT, client=TEXT, opened=NUMBER, claim=TEXT)
    moments = [question[2] for question in questions]
    found: defaultdict[int, tuple[str, ...]] = defaultdict(tuple)
    for seq, name in session.rows(
        "ingest/names",
        asked=asked.append_column("seq", [list(questions.values())]),
        since=to_datetime(min(moments) - MEMORY),
        until=to_datetime(max(moments) + SLACK),
        memory=MEMORY,
        slack=SLACK,
    ):
        found[seq] += (name,)
    return {seq: found[first] for seq, first in askers if first in found}


def stated_name(report: NetworkEvent) -> tuple[str | None, bool]:
    """The name from this report or another of its connection, and whether it is only claimed."""
    own = report.reported_host
    if own is None:
        return report.connection_host, bool(report.connection_claimed)
    confirmed = own == report.connection_host and not report.connection_claimed
    return own, report.host_source == "claimed" and not confirmed
