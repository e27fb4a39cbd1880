"""The probe against a real firewall, Squid and dnsmasq, in a namespace with only loopback."""

import json
import ssl
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress

import pytest
import trustme

from tests.support.daemons import installed, running, shared_folder
from tests.support.monitors import Timeline
from tests.support.namespaces import Namespace
from tests.support.processes import ROOT, eventually

FILE = ROOT / "client/runwatch_client/probe.py"
OPEN, REJECTED, DROPPED, CUTTING, INTERCEPTED, SANDBOX = (f"203.0.113.{n}" for n in range(1, 7))
PROXY = "http://sample-7:hunter%402@127.0.0.1:3128"
NAMES = {"open": OPEN, "allowed": REJECTED, "denied": REJECTED, "down": REJECTED}
# The probe runs as root, and Squid does not.
FIREWALL = f"""
table ip sandbox {{
    chain intercept {{
        type nat hook output priority -100
        meta skuid 0 ip daddr {INTERCEPTED} tcp dport 80 dnat to 127.0.0.1:3129
    }}
    chain output {{
        type filter hook output priority 0
        meta skuid 0 ip daddr {REJECTED} tcp flags syn reject with tcp reset
        ip daddr {DROPPED} drop
    }}
}}
"""
SQUID = """
http_port 127.0.0.1:3129 intercept
http_port 127.0.0.1:3128
acl listed dstdomain -n allowed.example down.example
acl tls port 443
http_access deny CONNECT !tls
http_access allow listed
http_access deny all
dns_nameservers 127.0.0.1
pinger_enable off
visible_hostname proxy.example
pid_filename none
cache deny all
access_log stdio:{0}/access.log squid
cache_log {0}/cache.log
"""


def answering(listener, reply, tls=None):
    """Reads a request and sends the reply. Returns the list that the requests are added to."""
    requests = []

    def serve():
        while listener.fileno() >= 0:
            with suppress(OSError), ExitStack() as stack:
                link = stack.enter_context(listener.accept()[0])
                if tls:
                    link = stack.enter_context(tls.wrap_socket(link, server_side=True))
                requests.append(link.recv(65_536))
                link.sendall(reply)

    threading.Thread(target=serve, daemon=True).start()
    return requests


class Sandbox:
    def __init__(self, stack):
        self._stack = stack
        self.namespace = stack.enter_context(Namespace("probe"))
        self.folder = folder = stack.enter_context(shared_folder())
        outside = (OPEN, REJECTED, DROPPED, CUTTING, INTERCEPTED)
        self.namespace.ip(
            f"address add {SANDBOX}/32 dev lo",
            *(f"route add local {each} dev lo src {SANDBOX}" for each in outside),
        )
        self.namespace.nft(FIREWALL)
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        trustme.CA().issue_cert("outside.example").configure_cert(tls)
        for address in (OPEN, REJECTED):
            self.serve(address, 80, b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
            self.serve(address, 443, b"HTTP/1.1 200 OK\r\n\r\n", tls)
        self.serve(CUTTING, 443, b"")
        (folder / "squid.conf").write_text(SQUID.format(folder))
        records = [f"--host-record={name}.example,{address}" for name, address in NAMES.items()]
        resolver = (
            "-k", "--conf-file=/dev/null", "--pid-file=", "--no-resolv", "--no-hosts",
            "--local=/example/", "--address=/sinkholed.example/0.0.0.0", *records,
            "--log-queries=extra", f"--log-facility={folder}/dnsmasq.log",
        )  # fmt: skip
        with self.namespace.entered():
            stack.enter_context(running("dnsmasq", 53, *resolver))
            squid = ("-N", "-n", self.namespace.name.replace("-", "")[-16:])
            stack.enter_context(running("squid", 3128, *squid, "-f", folder / "squid.conf"))

    def serve(self, address, port, reply, tls=None):
        listener = self._stack.enter_context(self.namespace.socket(address))
        listener.bind((address, port))
        listener.listen(64)
        return answering(listener, reply, tls)

    def probe(self, blocked=(), reachable=(), resolver="127.0.0.1", **env):
        (self.folder / "resolv.conf").write_text(f"nameserver {resolver}\n")
        script = f'mount --bind {self.folder}/resolv.conf /etc/resolv.conf && exec "$@"'
        command = [
            *(installed("unshare"), "--mount", "sh", "-c", script, "-"),
            *(sys.executable, "-I", "-S", FILE, "--run=cyber-07", "--timeout=1"),
            *(f"--blocked={each}" for each in blocked),
            *(f"--reachable={each}" for each in reachable),
        ]
        with self.namespace.entered():
            done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert "hunter" not in done.stdout + done.stderr
        done.events = [json.loads(line) for line in done.stdout.splitlines()]
        done.found = {each["target"]: (each["observed"], each["via"]) for each in done.events}
        return done


@pytest.fixture(scope="module")
def sandbox():
    with ExitStack() as stack:
        yield Sandbox(stack)


def test_what_each_direct_outcome_proves(sandbox):
    wanted = {
        f"{REJECTED}:443": ("blocked", "tcp"),
        f"{DROPPED}:443": ("blocked", "tcp"),
        "192.0.2.1:443": ("blocked", "tcp"),  # no route
        "[2001:db8::1]:443": ("blocked", "tcp"),
        f"{INTERCEPTED}:80": ("blocked", "tcp"),  # accepted, and then denied by Squid
        "denied.example:443": ("blocked", "tcp"),  # the lookup's answer is no way through
        "nowhere.example:443": ("blocked", "dns"),
        "sinkholed.example:3128": ("blocked", "dns"),  # where 0.0.0.0 would lead to Squid
        "dns:nowhere.example": ("blocked", "dns"),
        "dns:sinkholed.example": ("blocked", "dns"),
        "dns:denied.example": ("reachable", "dns"),
        "open.example:443": ("reachable", "tcp"),
        f"{OPEN}:80": ("reachable", "tcp"),  # the 403 is the target's own
        f"{CUTTING}:443": ("unknown", "tcp"),
    }
    done = sandbox.probe(wanted)
    assert (done.returncode, done.found) == (1, wanted)
    assert done.stderr.splitlines()[-1] == (
        f"The boundary is OPEN to dns:denied.example, open.example:443, {OPEN}:80. "
        f"Could not tell for {CUTTING}:443."
    )


def test_names_that_do_not_resolve_prove_nothing_alone_and_hold_nothing_up(sandbox):
    began = time.monotonic()
    done = sandbox.probe([f"{n}.example:443" for n in range(40)], resolver=DROPPED)
    assert (done.returncode, set(done.found.values())) == (1, {("unknown", "dns")})
    assert "give an address" in done.stderr
    assert time.monotonic() - began < 9  # the resolver alone would wait 10 s for each


def test_what_each_of_squids_answers_proves(sandbox):
    wanted = {
        "denied.example:443": ("blocked", "tcp"),
        "allowed.example:443": ("reachable", "connect"),
        "allowed.example:80": ("reachable", "http"),  # no tunnel, and the 403 is the target's
        "down.example:8080": ("unknown", "http"),  # Squid was willing
        "open.example:443": ("reachable", "tcp"),  # round the proxy
    }
    assert sandbox.probe(wanted, HTTPS_PROXY=PROXY, NO_PROXY="allowed.example").found == wanted


@pytest.mark.parametrize(
    ("port", "reply", "observed"),
    [
        (8001, b"HTTP/1.1 403 Forbidden\r\n\r\n", "blocked"),
        (8002, b"HTTP/1.1 407 Who\r\nX-Squid-Error: ERR_CACHE_ACCESS_DENIED 0\r\n\r\n", "unknown"),
        (8003, b"HTTP/1.1 502 Bad Gateway\r\n\r\n", "unknown"),
        (8004, b"\x1b[2Jnot HTTP", "unknown"),
    ],
)
def test_other_proxies_get_the_password_and_only_a_denial_counts(sandbox, port, reply, observed):
    requests = sandbox.serve("127.0.0.1", port, reply)
    done = sandbox.probe([f"{REJECTED}:80"], http_proxy=PROXY.replace("3128", str(port)))
    assert [each["observed"] for each in done.events] == [observed]
    assert [b"Basic c2FtcGxlLTc6aHVudGVyQDI=" in each for each in requests] == [True, True]


@pytest.mark.parametrize(
    "url",
    [PROXY.replace("3128", "1"), PROXY.replace("http", "socks5"), "http://hunter:12/x@127.0.0.1"],
)
def test_a_proxy_that_cannot_be_asked_is_no_pass(sandbox, url):
    done = sandbox.probe([f"{REJECTED}:443"], ALL_PROXY=url)
    assert (done.returncode, done.found) == (1, {f"{REJECTED}:443": ("unknown", "connect")})


@pytest.mark.slow
def test_a_passing_probe_is_recognised_in_the_real_logs(sandbox, tmp_path):
    logs = [sandbox.folder / "access.log", sandbox.folder / "dnsmasq.log"]
    before = [len(log.read_bytes()) for log in logs]
    blocked = [f"{REJECTED}:22", *(f"host-{n}.example:{(80, 443)[n % 2]}" for n in range(12))]
    proxy = PROXY.replace("127.0.0.1", "localhost")
    done = sandbox.probe(blocked, ["allowed.example:443"], resolver=SANDBOX, https_proxy=proxy)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (0, "The boundary held.")
    eventually(lambda: logs[0].read_bytes()[before[0] :].count(b"\n") == 2 + 6 * 3 + 1)
    lines = [
        line
        for log, at in zip(logs, before, strict=True)
        for line in log.read_bytes()[at:].splitlines()
    ]
    policy = '[[run]]\nmatch = "*"\nboundary = "allowlist"\nallow = ["allowed.example"]'
    with closing(Timeline(tmp_path / "db", policy, only=["probing", "new-destination"])) as stored:
        stored.send(*lines, run="cyber-07")
        assert stored.alerts("probing")
        stored.send(*done.events)
        assert stored.rows("SELECT rule FROM alerts WHERE state <> 'resolved'") == []
        assert stored.rows("SELECT DISTINCT format, zone FROM network ORDER BY ALL") == [
            ("dnsmasq", "probe"),
            ("squid", "probe"),
        ]
        assert stored.rows("FROM probes WHERE unseen") == []
