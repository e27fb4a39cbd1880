"""What the network formats share: addresses with ports, URLs, and telling a reply."""

import re
from typing import Any

from runwatch.consumers.formats.base import Skipped
from runwatch.events import hosts

REPLY = Skipped("a reply, which is no new connection")

# More than this is more than a handshake and a request's headers: data had begun to flow.
HANDSHAKE_BYTES = 16_384

_FIRST_UNPRIVILEGED_PORT = 1024
_FIRST_EPHEMERAL_PORT = 32_768
_URL = re.compile(r"[A-Za-z][\w+.-]{0,31}://(?:[^/?#]*@)?([^/?#]*)(.*)", re.DOTALL)
_PROTOCOLS = {
    "1": "icmp", "6": "tcp", "17": "udp", "47": "gre", "50": "esp", "58": "icmpv6", "132": "sctp",
}  # fmt: skip


def given(value: Any) -> Any:
    """Logs write a dash for what they do not have."""
    return None if value in ("-", "") else value


def number(value: Any) -> int | None:
    return None if value in ("-", "", None) else int(value)


def endpoint(text: str | None) -> tuple[str | None, int | None]:
    """The address and port of `10.0.0.1:80`, `[::1]:80` or `tcp://…`; nothing for a name."""
    _, address, port = hosts.parse_host(text) if text and len(text) < 128 else (None, None, None)
    return address, port


def split_url(url: str) -> tuple[str | None, str | None]:
    """The host with its port, and the path. CONNECT gives only the first, an origin the second."""
    if found := _URL.fullmatch(url):
        return found[1] or None, found[2] or "/"
    if url.startswith("/"):
        return None, url
    return url.partition("/")[0] or None, None


def looks_like_reply(src_port: int | None, dest_port: int | None) -> bool:
    """For logs that do not say: servers listen on low ports, and clients send from high ones."""
    return bool(src_port and dest_port) and any(
        (src_port or 0) < edge <= (dest_port or 0)
        for edge in (_FIRST_UNPRIVILEGED_PORT, _FIRST_EPHEMERAL_PORT)
    )


def answers_outside(src_ip: str | None, dest_ip: str | None) -> bool:
    """A reply from a private address to a public one carries data out, as a request does."""
    return bool(src_ip and dest_ip and hosts.is_local(src_ip) and not hosts.is_local(dest_ip))


def is_one_way_stream(proto: str | None, sent: int | None) -> bool:
    """Only TCP needs an answer to deliver data, and this much is more than a few tries."""
    return str(proto).lower() != "tcp" and (sent or 0) > HANDSHAKE_BYTES


def claim(name: str | None) -> dict[str, Any]:
    """The fields for a name that the client gave, as in SNI or a Host header."""
    return {"host": name, "host_source": "claimed"} if name else {}


def failed_write(method: str | None, status: int | None) -> dict[str, Any]:
    """The status of a request that got through and changed nothing. Others need not be stored."""
    has_failed = (status or 0) >= 400 and method not in (None, "GET", "HEAD", "CONNECT")
    return {"http_status": status} if has_failed else {}


def protocol(name_or_number: str) -> str:
    return _PROTOCOLS.get(name_or_number, name_or_number.lower())


def socket_pair(record: dict[str, Any]) -> str:
    """The flow of a record whose log gives it no id."""
    keys = ("proto", "src_ip", "src_port", "dest_ip", "dest_port")
    return " ".join(str(record.get(key) or "-") for key in keys)


def lookup_verdict(rcode: Any) -> str:
    """A resolver's refusal or NXDOMAIN is its answer, and not a policy's verdict."""
    return "allowed" if rcode in (0, "0", "NOERROR") else "failed"
