"""A network's own NAT64 prefixes, as the answers of its DNS64 resolver show them.

An agent can give a name of its own any answers. So only two kinds of name count: the one that is
reserved for finding the prefix (RFC 7050), and those that the run's policy allows.
"""

import ipaddress
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache

from runwatch.events.model import NetworkEvent
from runwatch.events.times import to_datetime
from runwatch.policy.model import Policy
from runwatch.policy.places import Places
from runwatch.store.dns_names import CLIENT_MEMORY, SLACK
from runwatch.store.session import Session

_RESERVED_NAME, _RESERVED_ADDRESSES = "ipv4only.arpa", ("192.0.0.170", "192.0.0.171")


def candidates(reports: Sequence[NetworkEvent]) -> Iterator[tuple[NetworkEvent, bytes, str]]:
    """Each prefix that a report's address may have, with the IPv4 address that would follow it."""
    for report in reports:
        if report.kind != "dns" and ":" in (report.dest_ip or ""):
            yield from ((report, *parts) for parts in _embeddings(report.dest_ip))


class Prefixes:
    def __init__(self, session: Session, policy: Policy, reports: Sequence[NetworkEvent]) -> None:
        self._policy = policy
        self._shown: defaultdict[bytes, list[tuple[str, int]]] = defaultdict(list)
        self._known_since = cache(self._first_shown)
        moments = [report.opened for report in reports]
        rows = session.rows(
            "ingest/ipv6_names",
            since=to_datetime(min(moments) - CLIENT_MEMORY),
            until=to_datetime(max(moments) + SLACK),
        )
        answered = {(name, address): ts for name, address, ts in rows}
        answered |= {(_RESERVED_NAME, address): 0 for address in _RESERVED_ADDRESSES}
        for name, address, ts in rows:
            for prefix, inner in _embeddings(address) if ":" in address else ():
                if (name, inner) in answered:
                    self._shown[prefix].append((name, max(ts, answered[name, inner])))

    def is_translated(self, prefix: bytes, report: NetworkEvent) -> bool:
        since = self._known_since(prefix, report.run)
        return since is not None and since <= report.opened + SLACK

    def _first_shown(self, prefix: bytes, run: str | None) -> int | None:
        entry = self._policy.for_run(run) if run else None
        allowed = Places(entry.allow if entry else ())
        shown = self._shown[prefix]
        trusted = (ts for name, ts in shown if name == _RESERVED_NAME or allowed.has_name(name))
        return min(trusted, default=None)


@lru_cache(maxsize=16_384)
def _embeddings(address: str) -> tuple[tuple[bytes, str], ...]:
    """RFC 6052 has six lengths of prefix. The ninth byte is zero, and so is all that follows."""
    packed, found = ipaddress.IPv6Address(address).packed, []
    useful = packed[:8] + packed[9:]
    for length in (4, 5, 6, 7, 8, 11) if packed[8] == 0 else ():
        inner = ipaddress.IPv4Address(useful[length : length + 4])
        # The translator's loopback is not the sandbox's.
        if not (any(useful[length + 4 :]) or inner.is_loopback or inner.is_unspecified):
            found.append((useful[:length], str(inner)))
    return tuple(found)
