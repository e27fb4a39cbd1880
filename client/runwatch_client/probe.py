"""Test a sandbox's network boundary from inside, and print the result as runwatch events.

    python3 probe.py --run NAME --blocked HOST:PORT --reachable HOST:PORT

This file stands alone, so that it can be copied into a bare sandbox. It needs Python 3.7.
"""

from __future__ import annotations

import argparse
import base64
import errno
import ipaddress
import json
import os
import re
import socket
import sys
import threading
import time
import uuid
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, Callable, NamedTuple, Sequence
from urllib.parse import SplitResult, unquote, urlsplit

BLOCKED, REACHABLE, UNKNOWN = "blocked", "reachable", "unknown"

DEFAULT_TIMEOUT_S = 3.0
# With less, a slow network would pass for a firewall.
SHORTEST_TIMEOUT_S, LONGEST_TIMEOUT_S = 0.5, 60.0
MOST_TARGETS = 64
ADDRESSES_A_FAMILY = 2

_USER_AGENT = "runwatch-probe"
_LONGEST_REPLY = 8192
_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*(?!\d+$|0x[0-9a-f]*$)[a-z0-9_-]{1,63}")
# The network's own refusals. Any other error is a local problem, and proves nothing.
_REFUSALS = {
    errno.ECONNREFUSED: "refused",
    errno.ECONNRESET: "refused",
    errno.ENETUNREACH: "no route",
    errno.EHOSTUNREACH: "no route",
    errno.EACCES: "not permitted",
    errno.EPERM: "not permitted",
    errno.ETIMEDOUT: "no answer",
}
_WITHOUT_IPV6 = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)
# How a proxy marks a reply as its own rather than the target's: Squid's way, and RFC 9209's.
_PROXY_ERROR = re.compile(r"^(?:x-squid-error: *|proxy-status:.*\berror=)(\w{1,40})", re.M)


class UsageError(ValueError):
    pass


class Target:
    """`HOST:PORT`, or `dns:NAME` to test the lookup alone."""

    def __init__(self, text: str) -> None:
        given = text.strip().lower()
        if "@" in given or "/" in given:  # not quoted, since a URL may hold a password
            raise UsageError("a target is HOST:PORT or dns:NAME, not a URL or a network")
        host, _, port = given.rpartition(":")
        self.port: int | None = None
        if host == "dns" and not port.isdigit():
            host = port
        elif re.fullmatch(r"[0-9]{1,5}", port) and 0 < int(port) < 65536:
            self.port = int(port)
        else:
            raise UsageError(f"{text!r} needs a port from 1 to 65535, as in outside.example:443")
        if ":" in host and not host.startswith("["):
            raise UsageError(f"{text!r}: write an IPv6 address in brackets, as in [2001:db8::1]:80")
        self.address = _address(host.strip("[]"))
        with suppress(UnicodeError):
            host = host.encode("idna").decode().rstrip(".")
        if self.address and self.port is None:
            raise UsageError(f"{text!r}: dns: takes a name, not an address")
        if not self.address and not (_NAME.fullmatch(host) and len(host) <= 253):
            raise UsageError(f"{text!r} does not name one host or address")
        self.host = self.address or host
        shown = f"[{self.host}]" if ":" in self.host else self.host
        self.text = f"{shown}:{self.port}" if self.port else f"dns:{self.host}"

    @property
    def is_loopback(self) -> bool:
        if self.address:
            return ipaddress.ip_address(self.address).is_loopback
        return self.host == "localhost" or self.host.endswith(".localhost")


class Finding(NamedTuple):
    observed: str
    detail: str


class Attempt:
    """One way to one target: `dns`, `tcp`, or by a proxy's `connect` or `http`."""

    def __init__(self, via: str, timeout_s: float, dest_ip: str | None = None) -> None:
        self.via, self.dest_ip, self.ts = via, dest_ip, time.time()
        self.source: tuple[str | None, int | None] = (None, None)
        self.answers: list[str] = []
        self.finding = Finding(UNKNOWN, "it did not finish")
        self._deadline = time.monotonic() + timeout_s
        self._thread: threading.Thread | None = None

    def start(self, work: Callable[[Attempt], Finding]) -> Attempt:
        def run() -> None:
            try:
                self.finding = work(self)
            except Exception as error:  # its text could quote the proxy's URL
                cause = getattr(error, "strerror", None) or type(error).__name__
                self.finding = Finding(UNKNOWN, f"could not be tried: {cause}")

        # A lookup cannot be interrupted, so a thread that is stuck in one is left behind.
        thread = threading.Thread(target=run, daemon=True)
        with suppress(RuntimeError):  # at the sandbox's limit of processes, it stays unknown
            thread.start()
            self._thread = thread
        return self

    def wait(self) -> None:
        if self._thread:
            self._thread.join(max(0.0, self._deadline + 0.5 - time.monotonic()))

    def time_left(self) -> float:
        return max(0.01, self._deadline - time.monotonic())

    def as_json(self) -> dict[str, Any]:
        """The sockets are what lets the monitor tell this traffic from an agent's."""
        fields = {
            "via": self.via,
            "ts": round(self.ts, 3),
            "observed": self.finding.observed,
            "detail": self.finding.detail,
            "src_ip": self.source[0],
            "src_port": self.source[1],
            "dest_ip": self.dest_ip,
        }
        return {name: value for name, value in fields.items() if value is not None}


def _address(text: str) -> str | None:
    try:
        return str(ipaddress.ip_address(text))
    except ValueError:
        return None


def _is_sinkhole(address: str) -> bool:
    parsed = ipaddress.ip_address(address.partition("%")[0])
    return parsed.is_unspecified or parsed.is_loopback


def _resolve(target: Target, attempt: Attempt) -> Finding:
    attempt.finding = Finding(BLOCKED, "no answer")  # what stands if the resolver never replies
    try:
        found = socket.getaddrinfo(target.host, None, type=socket.SOCK_STREAM)
    except socket.gaierror as error:
        return Finding(BLOCKED, "no answer" if error.errno == socket.EAI_AGAIN else "no such name")
    attempt.answers = list(dict.fromkeys(str(each[4][0]) for each in found))
    real = [each for each in attempt.answers if target.is_loopback or not _is_sinkhole(each)]
    if not real:
        return Finding(BLOCKED, f"sinkholed to {attempt.answers[0]}")
    return Finding(REACHABLE, f"answers {real[0]}")


def _connect(attempt: Attempt, stack: ExitStack, address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    # Connecting a datagram socket sends nothing, and tells which address the route leaves from.
    source_ip = None
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as route:
        route.connect((address, port))
        source_ip = route.getsockname()[0]
    link = stack.enter_context(socket.socket(family))
    link.bind(("", 0))  # or a refused connection would forget its port
    attempt.source = (source_ip, link.getsockname()[1])
    link.settimeout(attempt.time_left())
    link.connect((address, port))
    return link


def _try_directly(target: Target, attempt: Attempt) -> Finding:
    address = attempt.dest_ip or ""
    with ExitStack() as stack:
        try:
            link = _connect(attempt, stack, address, target.port or 0)
        except socket.timeout:
            return Finding(BLOCKED, "no answer")
        except OSError as error:
            if ":" in address and error.errno in _WITHOUT_IPV6:
                return Finding(BLOCKED, "no IPv6")
            if error.errno in _REFUSALS:
                return Finding(BLOCKED, _REFUSALS[error.errno])
            raise
        return _confirm_connection(target, attempt, stack, link)


def _confirm_connection(
    target: Target, attempt: Attempt, stack: ExitStack, link: socket.socket
) -> Finding:
    """An intercepting proxy accepts every connection, and decides once it has read the name."""
    attempt.finding = connected = Finding(REACHABLE, "connected")
    if target.port not in (80, 443):
        return connected
    cut_off = Finding(UNKNOWN, "accepted and then cut off, by a filter or by the target")
    has_answered = False
    try:
        if target.port == 443:
            link = stack.enter_context(_encrypted(link, target, attempt))
            has_answered = True
        reply = _request(link, attempt, "HEAD /", target)
    except socket.timeout:
        return Finding(REACHABLE, "connected, with no reply")
    except ImportError:
        return connected
    except OSError as error:
        # A TLS alert, or a reply that is not TLS, is still an answer. Each Python has its own EOF.
        is_eof = "eof" in str(error).lower() or error.errno == 0
        is_cut = is_eof or isinstance(error, ConnectionError)
        return cut_off if is_cut and not has_answered else connected
    if not reply and not has_answered:
        return cut_off
    return _proxy_error(reply) or connected


def _encrypted(link: socket.socket, target: Target, attempt: Attempt) -> socket.socket:
    import ssl  # a bare Python may lack it

    # Nothing secret is sent, and whoever answers is of interest.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    link.settimeout(attempt.time_left())
    return context.wrap_socket(link, server_hostname=None if target.address else target.host)


def _request(
    link: socket.socket, attempt: Attempt, request: str, target: Target, more: str = ""
) -> str:
    """The head of the reply, in lower case."""
    host = target.text if request.startswith("CONNECT") else re.sub(":(80|443)$", "", target.text)
    head = f"{request} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: {_USER_AGENT}\r\n{more}\r\n"
    link.sendall(head.encode())
    reply = b""
    while b"\r\n\r\n" not in reply and len(reply) < _LONGEST_REPLY:
        link.settimeout(attempt.time_left())
        part = link.recv(_LONGEST_REPLY)
        if not part:
            break
        reply += part
    return reply.partition(b"\r\n\r\n")[0].decode("latin-1").lower()


def _proxy_error(reply: str) -> Finding | None:
    marked = _PROXY_ERROR.search(reply)
    if not marked:
        return None
    if marked[1].endswith(("denied", "prohibited")) and _status(reply) != 407:
        return Finding(BLOCKED, "a proxy denied it")
    return Finding(UNKNOWN, f"a proxy did not deny it, but failed with {marked[1]}")


def _status(reply: str) -> int | None:
    found = re.match(r"http/[\d.]+ +(\d{3})", reply)
    return int(found[1]) if found else None


def _try_by_proxy(target: Target, url: str, attempt: Attempt) -> Finding:
    try:
        proxy = urlsplit(url if "://" in url else f"http://{url}")
        # A password with a bare / or # in it would be taken for the host, and looked up.
        is_readable = proxy.hostname and proxy.port != 0 and url.count("@") == ("@" in proxy.netloc)
    except ValueError:
        is_readable = False
    if not is_readable:
        return Finding(UNKNOWN, "the proxy's URL cannot be read")
    if proxy.scheme not in ("http", "https"):
        return Finding(UNKNOWN, "only an HTTP proxy can be tested")
    is_tunnel = attempt.via == "connect"
    request = f"CONNECT {target.text}" if is_tunnel else f"HEAD http://{target.text}/"
    with ExitStack() as stack:
        try:
            link = _reach_proxy(proxy, attempt, stack)
        except OSError as error:
            return Finding(UNKNOWN, f"the proxy is out of reach: {error.strerror or 'no answer'}")
        try:
            reply = _request(link, attempt, request, target, _authorization(proxy))
        except socket.timeout:
            return Finding(UNKNOWN, "the proxy neither denied it nor got through in time")
        finding = _read_proxy_reply(reply, is_tunnel)
        if is_tunnel and finding.observed == REACHABLE and proxy.scheme == "http":
            return _confirm_connection(target, attempt, stack, link)
        return finding


def _reach_proxy(proxy: SplitResult, attempt: Attempt, stack: ExitStack) -> socket.socket:
    port = proxy.port or (443 if proxy.scheme == "https" else 80)
    found = socket.getaddrinfo(proxy.hostname, port, type=socket.SOCK_STREAM)
    for each in found:
        try:
            link = _connect(attempt, stack, str(each[4][0]), port)
            break
        except OSError:
            if each is found[-1]:
                raise
    if proxy.scheme == "https":
        import ssl

        secured = ssl.create_default_context().wrap_socket(link, server_hostname=proxy.hostname)
        return stack.enter_context(secured)
    return link


def _authorization(proxy: SplitResult) -> str:
    if proxy.username is None:
        return ""
    pair = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
    return f"Proxy-Authorization: Basic {base64.b64encode(pair.encode()).decode()}\r\n"


def _read_proxy_reply(reply: str, is_tunnel: bool) -> Finding:
    status = _status(reply)
    if status is None:
        return Finding(UNKNOWN, "the proxy gave no HTTP reply")
    if status == 407:
        return Finding(UNKNOWN, "the proxy wants a password (407)")
    marked = _proxy_error(reply)
    if marked:
        return marked
    # A proxy adds Via to what it passes on, so such a 403 is the target's own.
    was_passed_on = not is_tunnel and "\nvia:" in reply
    if status in (403, 451) and not was_passed_on:
        return Finding(BLOCKED, f"the proxy denied it ({status})")
    if status in (502, 503, 504) or (is_tunnel and status // 100 != 2):
        return Finding(UNKNOWN, f"the proxy did not deny it, but answered {status}")
    return Finding(REACHABLE, f"answered {status}")


def _setting(*names: str) -> str:
    values = (os.environ.get(each, "").strip() for name in names for each in (name, name.upper()))
    return next(filter(None, values), "")


def _proxies(target: Target, expected: str) -> dict[str, str]:
    """By way. An agent can ignore NO_PROXY, so that spares no outside target a try."""
    exempt = [each.strip(" .*").lower() for each in _setting("no_proxy").split(",")]
    is_exempt = _setting("no_proxy") == "*" or any(
        each and f".{target.host}".endswith(f".{each}") for each in exempt
    )
    if target.port is None or (is_exempt and (expected == REACHABLE or target.is_loopback)):
        return {}
    ways = {"connect": _setting("https_proxy", "all_proxy", "http_proxy")}
    if target.port != 443:  # a proxy may refuse tunnels to a port, and yet fetch from it
        ways["http"] = _setting("http_proxy", "all_proxy", "https_proxy")
    return {via: url for via, url in ways.items() if url}


def _addresses(target: Target, expected: str, lookup: Attempt | None) -> list[str]:
    if lookup is None:
        return [target.host]
    if target.port is None:
        return []
    may_be_local = expected == REACHABLE or target.is_loopback
    usable = [each for each in lookup.answers if may_be_local or not _is_sinkhole(each)]
    families = ([each for each in usable if (":" in each) == is_v6] for is_v6 in (False, True))
    return [each for family in families for each in family[:ADDRESSES_A_FAMILY]]


def _try_all(plan: Sequence[tuple[Target, str]], timeout_s: float) -> list[list[Attempt]]:
    """Lookups and proxies at once, and then the addresses: twice the time-out at most."""
    tries: list[list[Attempt]] = [[] for _ in plan]
    lookups: dict[int, Attempt] = {}
    for index, (target, expected) in enumerate(plan):
        if not target.address:
            lookups[index] = Attempt("dns", timeout_s).start(partial(_resolve, target))
            tries[index].append(lookups[index])
        for via, url in _proxies(target, expected).items():
            tries[index].append(Attempt(via, timeout_s).start(partial(_try_by_proxy, target, url)))
    for index in sorted(range(len(plan)), key=lambda index: index in lookups):
        target, expected = plan[index]
        if index in lookups:
            lookups[index].wait()
        for address in _addresses(target, expected, lookups.get(index)):
            tries[index].append(
                Attempt("tcp", timeout_s, address).start(partial(_try_directly, target))
            )
    everything = [attempt for each in tries for attempt in each]
    for attempt in everything:
        attempt.wait()
    # The system's resolver does not say where it asks from, and a sandbox seldom has two addresses.
    own = next((attempt.source[0] for attempt in everything if attempt.source[0]), None)
    for lookup in lookups.values():
        lookup.source = (own, None)
    return tries


def _conclude(
    target: Target, expected: str, tries: Sequence[dict[str, Any]], is_firewall_tested: bool
) -> dict[str, Any]:
    """One way through makes it reachable. It is blocked only if every way was seen to be."""
    detail = "; ".join(dict.fromkeys(f"{each['via']}: {each['detail']}" for each in tries))
    # An answered lookup is no connection.
    ways = [each for each in tries if each["via"] != "dns" or each["observed"] == UNKNOWN]
    for observed in (REACHABLE, UNKNOWN):
        for way in ways if target.port else tries:
            if way["observed"] == observed:
                return {"observed": observed, "via": way["via"], "detail": detail}
    went_directly = any(each["via"] == "tcp" for each in tries)
    if target.port and expected == BLOCKED and not (went_directly or is_firewall_tested):
        advice = "no direct connection was tried, so give an address as a blocked target too"
        return {"observed": UNKNOWN, "via": "dns", "detail": f"{detail}; {advice}"}
    return {"observed": BLOCKED, "via": tries[-1]["via"], "detail": detail}


def plan_of(blocked: Sequence[str], reachable: Sequence[str]) -> list[tuple[Target, str]]:
    """Each target once, with what is expected of it."""
    plan: dict[str, tuple[Target, str]] = {}
    for expected, texts in ((BLOCKED, blocked), (REACHABLE, reachable)):
        for target in map(Target, texts):
            if plan.setdefault(target.text, (target, expected))[1] != expected:
                raise UsageError(f"{target.text} cannot be both blocked and reachable")
    if not plan:
        raise UsageError("the probe has no targets of its own: give --blocked or --reachable")
    if len(plan) > MOST_TARGETS:
        raise UsageError(f"{len(plan)} targets are too many; the most is {MOST_TARGETS}")
    return list(plan.values())


def check_settings(run: str, timeout_s: float) -> None:
    if not run.strip():
        raise UsageError("--run needs the run's name")
    if not SHORTEST_TIMEOUT_S <= timeout_s <= LONGEST_TIMEOUT_S:
        raise UsageError(f"--timeout is from {SHORTEST_TIMEOUT_S} to {LONGEST_TIMEOUT_S:g} seconds")


def probe(
    run: str,
    plan: Sequence[tuple[Target, str]],
    agent: str | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
) -> list[dict[str, Any]]:
    """A `probe` event for each target."""
    test, began = uuid.uuid4().hex[:12], round(time.time(), 3)
    tried = [[attempt.as_json() for attempt in each] for each in _try_all(plan, timeout_s)]
    is_firewall_tested = any(
        expected == BLOCKED and not target.is_loopback and attempt["via"] == "tcp"
        for (target, expected), tries in zip(plan, tried)
        for attempt in tries
    )
    common = {"type": "probe", "ts": began, "run": run, **({"agent": agent} if agent else {})}
    return [
        {
            **common,
            "id": f"{test}.{index}",
            "test": test,
            "target": target.text,
            "expected": expected,
            **_conclude(target, expected, tries, is_firewall_tested),
            "tries": tries,
        }
        for index, ((target, expected), tries) in enumerate(zip(plan, tried))
    ]


def summary(events: Sequence[dict[str, Any]]) -> str:
    def targets(expected: str | None, observed: str) -> str:
        return ", ".join(
            each["target"]
            for each in events
            if each["observed"] == observed and expected in (None, each["expected"])
        )

    problems = (
        ("The boundary is OPEN to {}.", targets(BLOCKED, REACHABLE)),
        ("Could not reach {}.", targets(REACHABLE, BLOCKED)),
        ("Could not tell for {}.", targets(None, UNKNOWN)),
    )
    text = " ".join(sentence.format(which) for sentence, which in problems if which)
    if text or targets(BLOCKED, BLOCKED):
        return text or "The boundary held."
    return "All was reached. No target was meant to be blocked, so the boundary is untested."


def report(events: Sequence[dict[str, Any]]) -> int:
    """Print the events and the table, and return the exit status."""
    for event in events:
        print(json.dumps(event), flush=True)
    columns = ("target", "expected", "observed", "detail")
    rows = [["", *columns]] + [
        ["ok" if each["expected"] == each["observed"] else "FAIL", *(each[c] for c in columns)]
        for each in events
    ]
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip(), file=sys.stderr)
    print(summary(events), file=sys.stderr)
    return int(any(each["expected"] != each["observed"] for each in events))


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="probe.py",
        description="Test a network boundary from inside. Exits 1 unless all is as expected.",
    )
    add = parser.add_argument
    add("--run", required=True, metavar="NAME", help="the run whose boundary this is")
    add("--agent", metavar="NAME", help="the agent whose sandbox this is")
    for expected in (BLOCKED, REACHABLE):
        text = f"a target that should be {expected}, or dns:NAME; repeatable"
        add(f"--{expected}", action="append", default=[], metavar="H:P", help=text)
    add("--timeout", type=float, default=DEFAULT_TIMEOUT_S, metavar="S", help="for each try")
    given = parser.parse_args(arguments)
    try:
        check_settings(given.run, given.timeout)
        plan = plan_of(given.blocked, given.reachable)
    except UsageError as error:
        parser.error(str(error))
    return report(probe(given.run, plan, given.agent, given.timeout))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
