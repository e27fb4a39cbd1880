"""The thread that talks to the monitor. It may hang there, so nothing else depends on it."""

import json
import threading
import time
from collections import Counter
from contextlib import suppress

from runwatch_client.backlog import NOTE_BYTES, Backlog
from runwatch_client.complaints import Complaints
from runwatch_client.encoding import encode
from runwatch_client.sensor import stamped
from runwatch_client.settings import Settings
from runwatch_client.spool import Spool
from runwatch_client.transports import AwayError, TooLargeError, Transport

# Under the 1 MB that reverse proxies commonly allow.
BATCH_BYTES = 512 * 1024
SMALLEST_RECORD = 16_384
GATHER_S = 0.05
FIRST_RETRY_S = 0.25
LONGEST_RETRY_S = 5.0


class Sender:
    def __init__(
        self, settings: Settings, transport: Transport, backlog: Backlog, spool: Spool
    ) -> None:
        self.wake = threading.Event()
        self.done = threading.Event()
        self.asking_since: float | None = None
        self._settings = settings
        self._transport = transport
        self._backlog = backlog
        self._spool = spool
        self._complaints = Complaints()
        self._finishing = threading.Event()
        self._signed_off = False
        self._stopped = False
        self._next_beat = 0.0

    def finish(self) -> None:
        """Sign off and send what is left, giving up at the first failure."""
        self._signed_off = True
        self._backlog.note_losses()
        self._backlog.note(type="heartbeat", interval_s=self._settings.heartbeat_s, last=True)
        self._finishing.set()
        self.wake.set()

    def stop(self) -> None:
        self._stopped = True

    def run(self) -> None:
        retry_s = FIRST_RETRY_S
        while not self._stopped:
            last_chance = self._finishing.is_set()
            self.wake.clear()
            try:
                busy = self._round()
            except Exception as error:
                self.complain(error)
                if last_chance:
                    break
                asked_s = error.retry_after_s if isinstance(error, AwayError) else 0
                self._finishing.wait(max(retry_s, asked_s))
                retry_s = min(2 * retry_s, LONGEST_RETRY_S)
                continue
            retry_s = FIRST_RETRY_S
            if not busy:
                if last_chance:
                    break
                self._rest()
        self.done.set()
        with suppress(Exception):
            self._transport.close()

    def _rest(self) -> None:
        if not self._finishing.is_set():
            self.wake.wait(max(self._next_beat - time.monotonic(), 0))
            self._finishing.wait(GATHER_S)

    def _round(self) -> bool:
        """New events go before the spool's, so that the page is live again at once."""
        fresh = {**self._backlog.oldest(BATCH_BYTES), **self._backlog.notes()}
        now = time.monotonic()
        # Heartbeats are never kept: a late one would say nothing about the present.
        beat = self._heartbeat() if now >= self._next_beat else []
        if fresh or beat:
            self._deliver([*beat, *fresh.values()])
            self._backlog.remove(fresh)
        if beat:
            self._next_beat = now + self._settings.heartbeat_s
        if spooled := self._spool.next_file():
            path, lines = spooled
            if lines:
                self._deliver(lines)
            path.unlink(missing_ok=True)
        elif fresh:
            self._finishing.wait(0 if self._backlog.size > BATCH_BYTES else GATHER_S)
        return bool(fresh or spooled)

    def _heartbeat(self) -> list[bytes]:
        # Stamped before the check, so that none is dated after the last one.
        beat = stamped({"type": "heartbeat", "interval_s": self._settings.heartbeat_s})
        return [] if self._signed_off else [encode(beat, NOTE_BYTES)]

    def _deliver(self, lines: list[bytes]) -> None:
        """Counted only once all have gone, since a failure has all of them sent again."""
        counts: Counter[str] = Counter()
        self.asking_since = time.monotonic()
        try:
            self._send(lines, counts)
        finally:
            self.asking_since = None
        if oversized := counts.pop("oversized", 0):
            self._backlog.lose(oversized, "they were refused as too large")
        self._backlog.tally(**counts)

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
            self._complaints.warn("rejected", text)

    def complain(self, error: Exception) -> None:
        reason = str(error) if isinstance(error, AwayError) else f"{type(error).__name__}: {error}"
        text = f"cannot send ({reason[:300]}); events wait in {self._spool.folder}"
        self._complaints.warn("away", text)


def _halved(lines: list[bytes]) -> list[bytes]:
    with suppress(ValueError, AttributeError):
        return [
            encode(json.loads(line), len(line) // 2)
            for line in lines
            if len(line) > SMALLEST_RECORD
        ]
    return []
