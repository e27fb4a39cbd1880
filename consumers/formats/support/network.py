"""What the network formats share: parsing addresses and URLs, and reading replies and proxies."""

import re
from typing import Any

from runwatch.consumers.formats import Fields, Skipped
from runwatch.events import hosts
from runwatch.events.model import ASSUMED_VERDICT, PROXY_FLAG
from runwatch.policy.proposals import PROXY_PORTS

REPLY = Skipped("a reply, which is no new connection")

# More than this is more than a handshake and a request's headers: data had begun to flow.
HANDSHAKE_BYTES = 16_384

_FIRST_UNPRIVILEGED_PORT = 1024
_FIRST_EPHEMERAL_PORT = 32_768
_URL = re.compile(r"[A-Za-z][\w+.-]{0,31}://(?:[^/?#]*@)?([^/?#]*)(.*)", re.DOTALL)
_PROTOCOLS = {
    "1": "icmp", "6": "tcp", "17": "udp", "47": "gre", "50": "esp", "58": "icmpv6", "132": "sctp",
}  # fmt: skip

_PORTS = {"http": 80, "https": 443, "ftp": 21}
_ASKS_FOR_PASSWORD = 407
# The statuses with which a proxy, or a server that is not one, says that it forwarded nothing.
_NOT_PASSED_ON = (400, 405, 501, 502, 503, 504)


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
    """The `http_status` field, for a write that the server refused. No other status is kept."""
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


def http_contacts(
    request: Fields, host_header: str | None, status: int | None
) -> tuple[Fields, ...]:
    """A request to a forward proxy gives two contacts: the proxy, and the host beyond it.

    `request` is a network record with the method, and with the URL as its path.
    """
    url, is_tunnel = request["path"] or "", request["method"] == "CONNECT"
    scheme, is_absolute, _ = url[:8].lower().partition("://")
    host, path = split_url(url)
    request = request | failed_write(request["method"], status)
    if not host or not (is_tunnel or (is_absolute and scheme in _PORTS)):
        return (request | claim(host_header),)
    if status == _ASKS_FOR_PASSWORD:
        return (request,)
    request, beyond = both_contacts(request, host, _verdict(status, is_tunnel=is_tunnel))
    if is_tunnel:
        return request, beyond | {"kind": "conn", "path": None}
    # Any web server may answer a request for a full URL with a page of its own.
    if beyond["verdict"] == "allowed" and request["dest_port"] not in PROXY_PORTS:
        beyond["flags"] = [*beyond["flags"], ASSUMED_VERDICT]
    port = None if host.rpartition(":")[2].isdigit() else _PORTS[scheme]
    return request, beyond | {"path": path, "dest_port": port}


def both_contacts(contact: Fields, host: str, verdict: str) -> tuple[Fields, Fields]:
    """They are two connections, so that an allowed name cannot hide a forbidden proxy."""
    contact = contact | {"flags": [f"{PROXY_FLAG}{endpoint(contact['dest_ip'])[0] or ''}"]}
    unknown = dict.fromkeys(("dest_ip", "dest_port", "flow"))
    return contact, contact | unknown | {"host": host, "verdict": verdict}


def _verdict(status: int | None, *, is_tunnel: bool) -> str:
    if not status:
        return "unknown"
    if status < (300 if is_tunnel else 400):
        return "allowed"
    if status == 403:
        return "denied"
    return "failed" if is_tunnel or status in _NOT_PASSED_ON else "unknown"
