"""Attribute the bytes that a client sent to a proxy to the hosts that it asked the proxy for."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from runwatch.events.model import NetworkEvent
from runwatch.store.flows import FlowKey, Track
from runwatch.store.session import Session
from runwatch.store.tables import TEXT, fields_of


def resized(
    session: Session,
    reports: Sequence[NetworkEvent],
    tracks: dict[FlowKey, list[Track]],
    is_external: Callable[[str | None], bool],
) -> Iterator[tuple[NetworkEvent, NetworkEvent]]:
    """Each stored report whose size the reports just stored have changed, before and after."""
    flows = {key for key, each in tracks.items() if any(track.is_proxied for track in each)}
    flows |= {(r.sensor, r.flow) for r in reports if r.flags and r.flow and r.proxy()}
    to_proxy = [r for r in reports if (r.sensor, r.flow) in flows] if flows else []
    if not to_proxy:
        return
    totals: dict[int, int] = {}
    for row in session.records(
        "ingest/proxied_bytes",
        flows=fields_of(to_proxy, sensor=TEXT, flow=TEXT),
        first=min(report.connection for report in to_proxy),
    ):
        share = row.pop("share")
        counted: int = row.pop("counted")
        old = NetworkEvent(**row)
        # What goes to a public server is egress already, whatever it says that it passed on.
        if not is_external(old.proxy()):
            # The proxy's own log, or a second sensor, may have counted these bytes.
            by_others = totals.get(old.connection, counted) - (old.new_bytes or 0)
            added = share["bytes_out"] and max(0, share["bytes_out"] - by_others)
            totals[old.connection] = by_others + (added or 0)
            new = replace(old, **share, new_bytes=added)
            if new != old:
                yield old, new
