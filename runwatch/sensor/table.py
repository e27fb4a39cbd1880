"""Keep up with the kernel's table: its events as they come, and a listing every few seconds."""

import logging
import select
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_address

from runwatch.sensor import SensorError
from runwatch.sensor.connections import Connections, Event
from runwatch.sensor.conntrack import Conntrack
from runwatch.sensor.entries import read_entry
from runwatch.sensor.kernel import SelfTest, settings_problem

log = logging.getLogger("runwatch.sensor")

Network = IPv4Network | IPv6Network

POLL_S = 0.1
RESTART_S = 1.0
# However large the table, listing it takes at most a quarter of the time.
WAIT_PER_LISTING_TIME = 3
LISTING_LIMIT_S = 60
# A lasting problem is one gap a minute, not thousands.
REPEAT_S = 60

_OVERFLOW = (
    "the kernel dropped events that were not read in time (ENOBUFS). To give them room, run "
    "sudo sysctl -w net.core.rmem_default=8388608 and restart the sensor"
)
_UNREADABLE = "conntrack printed lines that the sensor cannot read"


class Table:
    """Nothing here waits, so a long listing does not hold up the report of a connection."""

    def __init__(
        self, program: str, networks: Sequence[Network], interval_s: float, connections: Connections
    ) -> None:
        self.listings = 0
        self._program, self._interval_s, self._connections = program, interval_s, connections
        self._is_watched = _membership(networks)
        self._versions = sorted({network.version for network in networks})
        self._self_test = SelfTest(self._versions)
        self._follower: Conntrack | None = None
        self._lister: Conntrack | None = None
        self._unlisted: list[int] = []
        self._follow_at = self._list_at = self._listing_began = 0.0
        self._listing_failure: str | None = None
        self._gaps: list[Event] = []
        self._reported_at: dict[str, float] = {}

    def open(self) -> None:
        """Returns once the kernel's events arrive, so that a listing leaves nothing out."""
        follower = self._follower = Conntrack.following(self._program)
        began = time.monotonic()
        while not self._self_test.has_passed:
            self._wait()
            self._read_events(follower)
            if follower.has_ended:
                raise SensorError(follower.failure() or "conntrack ended at once")
            self._self_test.send_if_quiet(now := time.monotonic())
            # A missing privilege must be reported first, and shows when conntrack exits.
            if now > began + RESTART_S and (problem := self._kernel_problem()):
                raise SensorError(problem)
        if problem := self._kernel_problem():
            raise SensorError(problem)

    def poll(self) -> None:
        self._wait()
        self._follow()
        self._list()
        self._self_test.send_if_quiet(time.monotonic())

    def check_health(self) -> bool:
        """Whether a connection would be reported now. If not, there is a gap that says why."""
        if self._follower is None:
            return False
        if problem := self._kernel_problem() or self._listing_failure:
            self._report_gap(problem)
        return not problem

    def take_gaps(self) -> list[Event]:
        gaps, self._gaps = self._gaps, []
        return gaps

    def list_now(self) -> int:
        """The value that `listings` will have after one that begins from now on."""
        self._drop_lister()
        self._list_at = 0.0
        return self.listings + 1

    def close(self) -> None:
        self._drop_lister()
        if self._follower:
            self._follower.close()
        self._self_test.close()

    def _kernel_problem(self) -> str | None:
        return settings_problem() or self._self_test.problem(time.monotonic())

    def _wait(self) -> None:
        pipes = [child.pipes[0] for child in (self._follower, self._lister) if child]
        select.select(pipes, [], [], POLL_S)

    def _follow(self) -> None:
        try:
            if self._follower is None and time.monotonic() >= self._follow_at:
                self._follow_at = time.monotonic() + RESTART_S
                self._follower = Conntrack.following(self._program)
        except SensorError as error:
            self._report_gap(str(error))
        if follower := self._follower:
            self._read_events(follower)
            if follower.has_ended:
                self._report_gap(f"{follower.failure() or 'conntrack ended'}; it is started again")
                follower.close()
                self._follower = None

    def _read_events(self, follower: Conntrack) -> None:
        lines = follower.lines()
        self._self_test.observe(lines, time.monotonic())
        self._parse(lines)
        if follower.has_lost_events():
            self._report_gap(_OVERFLOW)

    def _list(self) -> None:
        now = time.monotonic()
        try:
            if self._lister:
                self._read_listing(self._lister, now)
            elif now >= self._list_at:
                self._listing_began, self._unlisted = now, list(self._versions)
                self._connections.begin_listing(time.time())
                self._lister = Conntrack.listing(self._program, self._unlisted.pop())
        except SensorError as error:
            self._drop_lister()
            self._listing_failure = f"the table cannot be listed: {error}"
            self._list_at = now + self._interval_s

    def _read_listing(self, lister: Conntrack, now: float) -> None:
        self._parse(lister.lines())
        took_s = now - self._listing_began
        if not lister.has_ended:
            if took_s > LISTING_LIMIT_S:
                raise SensorError(f"conntrack took over {LISTING_LIMIT_S} s")
            return
        if failure := lister.failure():
            raise SensorError(failure)
        self._drop_lister()
        if self._unlisted:
            self._lister = Conntrack.listing(self._program, self._unlisted.pop())
            return
        self._connections.end_listing()
        self._listing_failure = None
        self._list_at = now + max(self._interval_s - took_s, WAIT_PER_LISTING_TIME * took_s)
        self.listings += 1

    def _drop_lister(self) -> None:
        if self._lister:
            self._lister.close()
        self._lister = None

    def _parse(self, lines: list[str]) -> None:
        now = time.time()
        for line in lines:
            try:
                entry = read_entry(line, self._is_watched)
            except ValueError:
                self._report_gap(_UNREADABLE, f", such as: {line[:300]}")
                continue
            if entry and not self._self_test.is_own(entry.dest_ip, entry.dest_port):
                self._connections.update(entry, now)

    def _report_gap(self, cause: str, example: str = "") -> None:
        now = time.monotonic()
        if cause not in self._reported_at or now >= self._reported_at[cause] + REPEAT_S:
            self._reported_at[cause] = now
            log.warning("%s%s", cause, example)
            self._gaps.append({"type": "gap", "ts": time.time(), "cause": cause + example})


def _membership(networks: Sequence[Network]) -> Callable[[str], bool]:
    @lru_cache(maxsize=65_536)
    def is_watched(text: str) -> bool:
        address = ip_address(text)
        return any(address in network for network in networks)

    return is_watched
