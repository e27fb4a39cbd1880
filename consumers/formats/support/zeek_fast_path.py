"""A fast path for Zeek's JSON rows that need no repair.

It gives exactly what `zeek` and `read_event` would, in a third of the time, or else returns None.
A property test compares the two.
"""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from runwatch.consumers.formats import zeek
from runwatch.consumers.formats.support.network import failed_write, lookup_verdict
from runwatch.events import fields, hosts, limits, times
from runwatch.events.fast_path import Address, Name, Port, may_hold_canary
from runwatch.events.model import NetworkEvent
from runwatch.events.validation import EARLIEST, FURTHEST_AHEAD, Origin

Payload = Annotated[int, Meta(ge=0, le=zeek.IMPLAUSIBLE_BYTES)]
Host = Annotated[str, Meta(min_length=1, max_length=hosts.NAME_LENGTH)]


class _Row(Struct, kw_only=True, gc=False):
    ts: int | float | str
    uid: Name
    src_ip: Address = field(name="id.orig_h")
    src_port: Port = field(name="id.orig_p")
    dest_ip: Address = field(name="id.resp_h")
    dest_port: Port = field(name="id.resp_p")
    proto: Literal["tcp", "udp", "icmp"] | None = None
    conn_state: Name | None = None
    duration: Annotated[float, Meta(ge=0, le=1e9)] = 0
    orig_bytes: Payload | None = None
    resp_bytes: Payload | None = None
    resp_pkts: int | None = None
    history: str | None = None
    server_name: Host | None = None
    host: Host | None = None
    method: Name | None = None
    uri: Annotated[str, Meta(max_length=limits.PATH_CHARS)] | None = None
    status_code: int | None = None
    trans_id: int | None = None
    query: Host | None = None
    rcode_name: Name | None = None
    answers: Annotated[list[Address], Meta(max_length=limits.LIST_ITEMS)] | None = None
    log: Literal["conn", "ssl", "http", "dns"] | None = field(default=None, name="_path")
    # A row with any of these may be of another log or format, or from another sensor.
    type: None = None
    call_id: None = None
    request_from: None = None
    system: None = field(default=None, name="_system_name")


_decode = msgspec.json.Decoder(_Row).decode


def plain_row(
    raw: bytes, origin: Origin, received: int, sensor: str, vantage: str | None
) -> NetworkEvent | None:
    if b"\\" in raw or (origin.canaries and may_hold_canary(raw, origin)):
        return None
    try:
        row = _decode(raw)
        ts = times.parse_time(row.ts)
    except (ValueError, RecursionError, msgspec.MsgspecError):
        return None
    src_ip, dest_ip = hosts.canonical_address(row.src_ip), hosts.canonical_address(row.dest_ip)
    end_ts = ts + round(row.duration * times.SECOND)
    if not (src_ip and dest_ip and ts >= EARLIEST and end_ts <= received + FURTHEST_AHEAD):
        return None
    event = NetworkEvent(
        ts=ts, sensor=sensor, source=origin.source, received=received, kind="conn",
        verdict="allowed", src_ip=src_ip, src_port=row.src_port, dest_ip=dest_ip,
        dest_port=row.dest_port, proto=row.proto, flow=row.uid, format="zeek", vantage=vantage,
        partial=False, source_run=origin.run,
    )  # fmt: skip
    return event if not row.uid.isspace() and _complete(event, row, end_ts) else None


def _complete(event: NetworkEvent, row: _Row, end_ts: int) -> bool:
    if row.conn_state and row.log in (None, "conn"):
        if row.proto != "tcp" and None in (row.orig_bytes, row.resp_bytes):
            return False
        event.end_ts = end_ts if row.duration else None
        event.bytes_out, event.bytes_in = row.orig_bytes, row.resp_bytes
        event.verdict = zeek.verdict(
            row.conn_state, row.resp_pkts, row.orig_bytes, row.proto, row.history
        )
        return True
    if row.conn_state or row.orig_bytes is not None:
        return False
    if row.query and row.trans_id is not None and row.rcode_name and row.log in (None, "dns"):
        answers: Any = fields.answers(row.answers) if row.answers else None
        event.kind, event.flow, event.answers = "dns", None, answers
        name, event.host_source, event.verdict = (
            row.query,
            "resolved",
            lookup_verdict(row.rcode_name),
        )
    elif row.query is None and row.uri and row.host and row.log in (None, "http"):
        # Any other URL may be a request to a proxy.
        if row.uri[0] != "/" or failed_write(row.method, row.status_code):
            return False
        event.kind, event.method, event.path = "http", row.method and row.method.upper(), row.uri
        name, event.host_source = row.host, "claimed"
    elif row.query is None and row.uri is None and row.server_name and row.log in (None, "ssl"):
        name, event.host_source = row.server_name, "claimed"
    else:
        return False
    event.reported_host = hosts.parse_host(name).name
    return event.reported_host is not None and name != "(empty)"
