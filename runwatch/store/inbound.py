"""Connections that the outside opened to a sandbox.

Such a report is stored with its two ends swapped, so that the sandbox is the source and its answer
is egress. Attribution, rollups and rules then need no second case.
"""

from collections.abc import Sequence

from runwatch.events.model import NetworkEvent
from runwatch.store.flows import stored_tracks
from runwatch.store.session import Session
from runwatch.store.tables import NUMBER, TRUTH, table_of

# It holds the request's method too, which rules would otherwise take for the sandbox's own.
FLAG = "inbound:"


def is_inbound(report: NetworkEvent) -> bool:
    return any(flag.startswith(FLAG) for flag in report.flags or ())


def reverse(report: NetworkEvent) -> None:
    """Doing it twice gives the report as it was sent."""
    report.src_ip, report.dest_ip = report.dest_ip, report.src_ip
    report.src_port, report.dest_port = report.dest_port, report.src_port
    report.bytes_out, report.bytes_in = report.bytes_in, report.bytes_out
    if report.partial and report.flow:
        # Its flow is a pair of sockets, and becomes that of the sandbox's own packets.
        proto, *ends = report.flow.split(" ")
        report.flow = " ".join([proto, *ends[2:4], *ends[:2], *ends[4:]])
    flags = list(report.flags or ())
    if flag := next((each for each in flags if each.startswith(FLAG)), None):
        flags.remove(flag)
        report.method = flag.removeprefix(FLAG) or None
    else:
        flags.append(FLAG + (report.method or ""))
        report.method = None
    report.flags = flags or None


def recount(session: Session, reports: Sequence[NetworkEvent]) -> None:
    """Work out what stored reports add to their connections, after being reversed."""
    rows = [(report.seq, report.connection, is_inbound(report)) for report in reports]
    reversed_reports = table_of(rows, seq=NUMBER, connection=NUMBER, is_inbound=TRUTH)
    first = min(report.connection for report in reports)
    earlier = dict(
        session.rows(
            "ingest/earlier_totals", reversed_reports=reversed_reports, first=first, flag=FLAG
        )
    )
    tracks = stored_tracks(session, [report for report in reports if report.partial])
    for report in reports:
        for track in tracks.get((report.sensor, report.flow), ()):
            if track.connection != report.connection and track.follows(report):
                report.connection, report.new_connections = track.connection, 0
        total = report.bytes_out
        report.new_bytes = total and max(0, total - (earlier.get(report.seq) or 0))
