"""A request to a forward proxy, as a sensor on the wire sees it.

It shows two contacts: the client's with the proxy, and the one that the proxy made for it.
"""

from runwatch.consumers.formats.base import Fields
from runwatch.consumers.formats.sockets import claim, endpoint, failed_write, split_url
from runwatch.events.model import ASSUMED_VERDICT, PROXY_FLAG
from runwatch.policy.proposals import PROXY_PORTS

_PORTS = {"http": 80, "https": 443, "ftp": 21}
_ASKS_FOR_PASSWORD = 407
# What a proxy, or a server that is none, says when it has passed nothing on.
_NOT_PASSED_ON = (400, 405, 501, 502, 503, 504)


def http_contacts(
    request: Fields, host_header: str | None, status: int | None
) -> tuple[Fields, ...]:
    """`request` is a network record with the method, and with the URL as its path."""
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
    """They are two connections, so that an allowed name gives a forbidden proxy no cover."""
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
