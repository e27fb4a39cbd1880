"""The thread that talks to the monitor. It may hang there, so nothing else depends on it."""

import json
import threading
import time
from collections import Counter
from contextlib import suppress

from .buffer import REPORT_BYTES, Buffer
from .encoding import encode
from .identity import Identity
from .log import ThrottledLog
from .spool import Spool
from .transports import TooLargeError, Transport, UnavailableError

# Under the 1 MB that reverse proxies commonly allow.
BATCH_BYTES = 512 * 1024
SMALLEST_RECORD = 16_384
# How long a batch waits for more events.
LINGER_S = 0.05
FIRST_RETRY_S = 0.25
LONGEST_RETRY_S = 5.0


class Sender:
    def __init__(
        self, identity: Identity, transport: Transport, buffer: Buffer, spool: Spool
    ) -> None:
        self.wake = threading.Event()
        self.done = threading.Event()
        self.sending_since: float | None = None
        self._identity = identity
        self._transport = transport
        self._buffer = buffer
        self._spool = spool
        self._log = ThrottledLog()
        self._finishing = threading.Event()
        self._signed_off = False
        self._stopped = False
        self._next_beat = 0.0

    def finish(self) -> None:
        """Sign off and send what is left, giving up at the first failure."""
        self._signed_off = True
        self._buffer.report_losses()
        if last := self._identity.sign_off():
            self._buffer.add_report(last)
        self._finishing.set()
        self.wake.set()

    def stop(self) -> None:
        self._stopped = True

    def run(self) -> None:
        retry_s = FIRST_RETRY_S
        while not self._stopped:
            is_last_try = self._finishing.is_set()
            self.wake.clear()
            try:
                busy = self.send_pending()
            except Exception as error:
                self.log_failure(error)
                if is_last_try:
                    break
                retry_after_s = error.retry_after_s if isinstance(error, UnavailableError) else 0
                self._finishing.wait(max(retry_s, retry_after_s))
                retry_s = min(2 * retry_s, LONGEST_RETRY_S)
                continue
            retry_s = FIRST_RETRY_S
            if not busy:
                if is_last_try:
                    break
                self._wait_for_events()
        self.done.set()
        with suppress(Exception):
            self._transport.close()

    def _wait_for_events(self) -> None:
        if not self._finishing.is_set():
            self.wake.wait(max(self._next_beat - time.monotonic(), 0))
            self._finishing.wait(LINGER_S)

    def send_pending(self) -> bool:
        """Send a batch of new events and one spooled file. Returns False if there was neither.

        New events normally go first, so that the dashboard is up to date at once.
        """
        spooled = self._spool.next_file() if self._spool.must_go_first() else None
        fresh = {} if spooled else {**self._buffer.oldest(BATCH_BYTES), **self._buffer.reports()}
        now = time.monotonic()
        # Heartbeats are never kept: a late one would say nothing about the present.
        beat = self._heartbeat() if now >= self._next_beat else []
        if fresh or beat:
            self._deliver([*beat, *fresh.values()])
            self._buffer.remove(fresh)
        if beat:
            self._next_beat = now + self._identity.heartbeat_s
        if spooled := spooled or self._spool.next_file():
            path, lines = spooled
            if lines:
                self._deliver(lines)
            path.unlink(missing_ok=True)
        elif fresh:
            self._finishing.wait(0 if self._buffer.size > BATCH_BYTES else LINGER_S)
        return bool(fresh or spooled)

    def _heartbeat(self) -> list[bytes]:
        # Stamped before the check, so that none is dated after the sign-off.
        beat = (due := self._identity.heartbeat()) and self._identity.stamp(due)
        return [encode(beat, REPORT_BYTES)] if beat and not self._signed_off else []

    def _deliver(self, lines: list[bytes]) -> None:
        """Counted only once all have gone, since a failure has all of them sent again."""
        counts: Counter[str] = Counter()
        self.sending_since = time.monotonic()
        try:
            self._send(lines, counts)
        finally:
            self.sending_since = None
        if oversized := counts.pop("oversized", 0):
            self._buffer.lose(oversized, "they were refused as too large")
        self._buffer.count(**counts)

    def _send(self, lines: list[bytes], counts: Counter[str]) -> None:
        try:
            receipt = self._transport.send(lines)
        except TooLargeError:
            if half := len(lines) // 2:
                self._send(lines[:half], counts)
                self._send(lines[half:], counts)
            elif smaller := _halved(lines):
                self._send(smaller, counts)
            else:
                counts["oversized"] += len(lines)
            return
        counts.update(sent=len(lines), rejected=receipt.rejected)
        if receipt.rejected:
            text = f"the monitor rejected {receipt.rejected} event(s): {receipt.reason[:300]}"
            self._log.warn("rejected", text)

    def log_failure(self, error: Exception) -> None:
        reason = (
            str(error)
            if isinstance(error, UnavailableError)
            else f"{type(error).__name__}: {error}"
        )
        text = f"cannot send ({reason[:300]}); events wait in {self._spool.folder}"
        self._log.warn("away", text)


def _halved(lines: list[bytes]) -> list[bytes]:
    with suppress(ValueError, AttributeError):
        return [
            encode(json.loads(line), len(line) // 2)
            for line in lines
            if len(line) > SMALLEST_RECORD
        ]
    return []
