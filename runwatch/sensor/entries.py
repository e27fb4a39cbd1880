"""One line of conntrack's output: an entry of the table, or a change to one."""

from collections.abc import Callable
from typing import NamedTuple

from runwatch.events.hosts import is_public

_IP_HEADER = {4: 20, 6: 40}
_OWN_HEADER = {"tcp": 20, "udp": 8, "udplite": 8, "icmp": 8, "icmpv6": 8, "sctp": 12}
# Linux puts a timestamp option in every TCP segment, and more options in the first.
_TCP_TIMESTAMP, _TCP_SYN_OPTIONS = 12, 8


class Count(NamedTuple):
    packets: int
    size: int


class Entry(NamedTuple):
    change: str | None  # NEW, UPDATE or DESTROY; None in a listing
    at: float | None
    key: str  # tells it from every other entry that exists at the same time
    proto: str
    src_ip: str
    src_port: int | None
    dest_ip: str
    dest_port: int | None
    asked: tuple[str, int | None] | None  # the destination before DNAT, if there was any
    answered: bool
    sent: Count | None
    received: Count | None
    age_s: int | None

    def payloads(self) -> tuple[int, int] | None:
        """Bytes out and in, less headers. With them, a download's ACKs would be an upload."""
        if self.sent is None or self.received is None:
            return None
        header = _IP_HEADER[6 if ":" in self.src_ip else 4] + _OWN_HEADER.get(self.proto, 0)
        once = 0
        if self.proto == "tcp" and not self._lacks_timestamps(header):
            header, once = header + _TCP_TIMESTAMP, _TCP_SYN_OPTIONS
        out, back = (
            max(0, size - packets * header - once) for packets, size in (self.sent, self.received)
        )
        return out, back

    def _lacks_timestamps(self, header: int) -> bool:
        """One side's bare ACKs show it. Otherwise 12 bytes of every packet could leave unseen."""
        between = header + _TCP_TIMESTAMP / 2
        return any(
            count and count.size < count.packets * between for count in (self.sent, self.received)
        )


def read_entry(line: str, is_watched: Callable[[str], bool]) -> Entry | None:
    """None unless a watched address opened it, or answered a public one.

    Raises ValueError if the line is no entry.
    """
    head, forward, backward = line.split(" src=", 2)
    src_ip = forward.partition(" ")[0]
    is_outbound = is_watched(src_ip)
    if not (is_outbound or (is_public(src_ip) and is_watched(backward.partition(" ")[0]))):
        return None
    try:
        entry = _entry(head.split(), src_ip, forward, backward)
    except LookupError as missing:
        raise ValueError(f"the line lacks {missing}") from None
    return entry if is_outbound or entry.answered else None


def _entry(head: list[str], src_ip: str, forward: str, backward: str) -> Entry:
    at = change = None
    if head[0].startswith("["):
        at, change, head = float(head[0].strip("[]")), head[1].strip("[]"), head[2:]
    proto = head[3] if head[2] == "unknown" else head[2]
    out, back = _fields(forward), _fields(backward)
    src_port = _number(out.get("sport"))
    asked = out["dst"], _number(out.get("dport"))
    # Replies come from where the packets really went.
    reached = backward.partition(" ")[0], _number(back.get("sport"))
    # A reset is a refusal, whoever sent it. After a real answer, an earlier line has shown that.
    only_reset = head[-1] == "CLOSE" and "[ASSURED]" not in backward
    return Entry(
        change,
        at,
        # ICMP has an id of its own, which comes before the entry's.
        f"{back['id']} {proto} {src_ip} {src_port} {asked[0]} {asked[1]}",
        proto,
        src_ip,
        src_port,
        *reached,
        asked if asked != reached else None,
        "[UNREPLIED]" not in forward and not only_reset,
        _count(out),
        _count(back),
        _number(back.get("delta-time")),
    )


def _fields(text: str) -> dict[str, str]:
    return dict(word.split("=", 1) for word in text.split() if "=" in word)


def _number(text: str | None) -> int | None:
    return None if text is None else int(text)


def _count(fields: dict[str, str]) -> Count | None:
    return Count(int(fields["packets"]), int(fields["bytes"])) if "bytes" in fields else None
