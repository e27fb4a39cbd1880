"""Checks that the kernel tracks, counts and reports connections, and says how to fix it if not."""

import socket
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from runwatch.sensor import SensorError

SETTINGS = Path("/proc/sys/net/netfilter")
_NEEDED = {"nf_conntrack_acct": "byte accounting", "nf_conntrack_events": "event reporting"}
_LOOPBACK = {4: (socket.AF_INET, "127.0.0.1"), 6: (socket.AF_INET6, "::1")}

QUIET_S = 1.0
TIMEOUT_S = 4.0


def settings_problem() -> str | None:
    try:
        off = [name for name in _NEEDED if (SETTINGS / name).read_text().strip() == "0"]
    except FileNotFoundError:
        return "the kernel's connection tracking is not loaded. Run: sudo modprobe nf_conntrack"
    if not off:
        return None
    lines = " ".join(f"net.netfilter.{name}=1" for name in off)
    return (
        f"the kernel has {' and '.join(_NEEDED[name] for name in off)} off. "
        f"Run: sudo sysctl -w {lines} (and put the same in /etc/sysctl.d, so that it lasts)"
    )


class SelfTest:
    """Tells a quiet network from a blind sensor: a datagram on loopback must cause an event.

    The kernel tracks nothing unless some rule needs it to, so flushing a firewall also blinds us.
    """

    def __init__(self, versions: Iterable[int]) -> None:
        self._sockets = {version: _bound(version) for version in versions}
        self._addresses = {each.getsockname()[:2] for each in self._sockets.values()}
        self._last_event: dict[int, float] = {}
        self._unanswered_since: dict[int, float] = {}
        self._last_sent = 0.0

    @property
    def has_passed(self) -> bool:
        return self._last_event.keys() >= self._sockets.keys()

    def is_own(self, ip: str, port: int | None) -> bool:
        return (ip, port) in self._addresses

    def observe(self, lines: list[str], now: float) -> None:
        """Any event will do, so a busy host sends nothing."""
        for version in self._sockets:
            if any(f"] ipv{version} " in line for line in lines):
                self._last_event[version] = now
                self._unanswered_since.pop(version, None)

    def send_if_quiet(self, now: float) -> None:
        if now < self._last_sent + (QUIET_S if self.has_passed else 0.05):
            return
        self._last_sent = now
        for version, target in self._sockets.items():
            if version not in self._last_event or now >= self._last_event[version] + QUIET_S:
                self._unanswered_since.setdefault(version, now)
                # A new source port makes a new entry. The target's buffer just fills and drops.
                with suppress(OSError), socket.socket(target.family, socket.SOCK_DGRAM) as sender:
                    sender.sendto(b"", target.getsockname())

    def problem(self, now: float) -> str | None:
        untracked = [
            f"IPv{v}" for v, since in self._unanswered_since.items() if now > since + TIMEOUT_S
        ]
        if not untracked:
            return None
        return (
            f"the kernel is not tracking {' or '.join(untracked)} connections, which it does only "
            "while a firewall rule uses their state. Run: sudo nft 'add table inet runwatch; "
            "add chain inet runwatch track { type filter hook output priority 0; }; "
            "add rule inet runwatch track ct state new counter'. If there is such a rule, "
            "see that no notrack or drop rule covers loopback, where the sensor tests this"
        )

    def close(self) -> None:
        for each in self._sockets.values():
            each.close()


def _bound(version: int) -> socket.socket:
    family, address = _LOOPBACK[version]
    try:
        made = socket.socket(family, socket.SOCK_DGRAM)
        made.bind((address, 0))
    except OSError as error:
        enable = " && sudo sysctl -w net.ipv6.conf.lo.disable_ipv6=0" if version == 6 else ""
        raise SensorError(
            f"the sensor tests itself on {address}, and cannot: {error.strerror}. "
            f"Run: sudo ip link set lo up{enable}"
        ) from None
    return made
