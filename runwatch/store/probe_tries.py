"""What a probe event says of the ways that it tried."""

from typing import NamedTuple

import msgspec

from runwatch.client.probe import LONGEST_TIMEOUT_S
from runwatch.events import hosts
from runwatch.events.model import ProbeEvent
from runwatch.events.times import MINUTE, SECOND

# A probe's last try begins after one lookup's time-out.
LATEST_TRY = int(LONGEST_TIMEOUT_S * SECOND) + MINUTE // 2


class Try(NamedTuple):
    probe: int
    number: int
    ts: int
    via: str
    observed: str
    host: str | None
    port: int | None
    dest_ip: str | None
    src_ip: str | None = None
    src_port: int | None = None
    is_bare: bool = False  # the event gave no tries, so its traffic cannot be told from any other


class _Said(msgspec.Struct):
    via: str
    ts: float
    observed: str
    dest_ip: str = ""
    src_ip: str = ""
    src_port: int | None = None


def place_of(target: str) -> tuple[hosts.Host, bool]:
    """And whether the target is only the name's lookup."""
    name = target.removeprefix("dns:")
    is_lookup = name != target and not name.isdigit()
    return hosts.parse_host(name if is_lookup else target), is_lookup


def tries_of(event: ProbeEvent) -> list[Try]:
    """They come from a sandbox, so what cannot be read counts as not given."""
    (name, address, port), is_lookup = place_of(event.target)
    try:
        said = msgspec.json.decode(event.tries or "[]", type=list[_Said])
    except msgspec.MsgspecError:
        said = []
    tries = [
        Try(
            event.seq, number, max(event.ts, round(each.ts * SECOND)), each.via, each.observed,
            name, port, address or hosts.canonical_address(each.dest_ip),
            hosts.canonical_address(each.src_ip),
            each.src_port if 0 < (each.src_port or 0) < 65_536 else None,
        )
        for number, each in enumerate(said)
        if -SECOND <= each.ts * SECOND - event.ts <= LATEST_TRY
        and each.ts * SECOND <= event.received + MINUTE  # or it could be written in advance
    ]  # fmt: skip
    via = "dns" if is_lookup else "any"
    return tries or [
        Try(event.seq, 0, event.ts, via, event.observed, name, port, address, is_bare=True)
    ]
