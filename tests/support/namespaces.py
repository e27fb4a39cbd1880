"""Network namespaces that a test makes and removes. None has a link to anything but another."""

import ctypes
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.support.daemons import installed

FOLDER = Path("/run/netns")
_NAME = re.compile(r"runwatch-test-(\d+)-[0-9a-f]{6}-\w+")
_CLONE_NEWNET = 0x40000000


class Namespace:
    def __init__(self, role):
        if sys.platform != "linux" or os.geteuid() != 0:
            pytest.skip("network namespaces need Linux and root")
        self.name = f"runwatch-test-{os.getpid()}-{secrets.token_hex(3)}-{role}"
        made = subprocess.run([installed("ip"), "netns", "add", self.name], capture_output=True)
        if made.returncode:
            pytest.skip(f"cannot make a network namespace: {made.stderr.decode().strip()}")

    def __enter__(self):
        try:
            self.ip("link set lo up")
            # Or IPv6 would be unusable for the first second or two.
            self.sysctl("net.ipv6.conf.default.accept_dad", 0)
        except BaseException:
            _remove(self.name)
            raise
        return self

    def __exit__(self, *_):
        _remove(self.name)

    @contextmanager
    def entered(self):
        """Sockets, threads and processes that this thread makes meanwhile stay in it for good."""
        with Path("/proc/thread-self/ns/net").open() as outer, (FOLDER / self.name).open() as inner:
            _enter(inner)
            try:
                yield
            finally:
                _enter(outer)

    def run(self, program, *arguments, stdin=""):
        with self.entered():
            done = subprocess.run(
                [installed(program), *arguments], input=stdin, capture_output=True, text=True
            )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def ip(self, *commands):
        self.run("ip", "-batch", "-", stdin="\n".join([*commands, ""]))

    def nft(self, script):
        self.run("nft", "-f", "-", stdin=script)

    def sysctl(self, name, value):
        # Much else under /proc/sys is the whole machine's, from whichever namespace.
        assert name.startswith(("net.ipv", "net.netfilter.nf_conntrack_")), name
        with self.entered():
            Path("/proc/sys", name.replace(".", "/")).write_text(str(value))

    def socket(self, address, kind=socket.SOCK_STREAM, proto=0):
        """One of the family of `address`."""
        with self.entered():
            made = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind, proto)
        made.settimeout(30)
        return made


def remove_leftovers():
    """Those of test runs that were killed, with what still runs in them."""
    for path in FOLDER.glob("runwatch-test-*"):
        if (parts := _NAME.fullmatch(path.name)) and not Path("/proc", parts[1]).exists():
            _remove(path.name)


def _remove(name):
    listed = subprocess.run([installed("ip"), "netns", "pids", name], capture_output=True)
    for pid in set(map(int, listed.stdout.split())) - {os.getpid()}:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    subprocess.run([installed("ip"), "netns", "delete", name], capture_output=True)


def _enter(file):
    if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), f"cannot enter {file.name}")
