"""A quick way for Zeek's JSON conn and ssl rows, which are most of a busy sensor's log.

It either gives exactly what `zeek` and `read_event` would, in a third of the time, or gives up.
A property test holds the two together.
"""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from runwatch.consumers.formats import zeek
from runwatch.events import hosts, times
from runwatch.events.model import NetworkEvent
from runwatch.events.reading import EARLIEST, FURTHEST_AHEAD, Origin
from runwatch.events.shortcut import Address, Name, Port

Payload = Annotated[int, Meta(ge=0, le=zeek.IMPLAUSIBLE_BYTES)]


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
    server_name: Annotated[str, Meta(min_length=1, max_length=hosts.NAME_LENGTH)] | None = None
    log: Literal["conn", "ssl"] | None = field(default=None, name="_path")
    # A row with any of these may be of another log or format, or from another sensor.
    type: None = None
    uri: None = None
    query: None = None
    system: None = field(default=None, name="_system_name")


_decode = msgspec.json.Decoder(_Row).decode


def plain_row(
    raw: bytes, origin: Origin, received: int, sensor: str, vantage: str | None
) -> NetworkEvent | None:
    if b"\\" in raw or b"%" in raw:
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
    if origin.canaries and any(token.encode() in raw for token in origin.canaries.values()):
        return None
    event = NetworkEvent(
        ts=ts, sensor=sensor, source=origin.source, received=received, kind="conn",
        verdict="allowed", src_ip=src_ip, src_port=row.src_port, dest_ip=dest_ip,
        dest_port=row.dest_port, proto=row.proto, flow=row.uid, format="zeek", vantage=vantage,
        partial=False, source_run=origin.run,
    )  # fmt: skip
    if row.conn_state and row.log != "ssl" and row.uid.strip():
        event.end_ts = end_ts if row.duration else None
        event.bytes_out, event.bytes_in = row.orig_bytes, row.resp_bytes
        event.verdict = zeek.verdict(row.conn_state, row.resp_pkts, row.orig_bytes, row.proto)
        return event
    is_ssl = row.log != "conn" and row.orig_bytes is None and row.uid.strip()
    if is_ssl and row.server_name and row.server_name != "(empty)":
        event.reported_host, event.host_source = hosts.parse_host(row.server_name).name, "claimed"
    return event if event.reported_host else None
