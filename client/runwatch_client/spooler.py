"""The thread that moves waiting events to disk, and warns of those that were lost."""

import threading
import time

from .buffer import Buffer, Lines
from .log import ThrottledLog
from .spool import FILE_BYTES, Spool

TICK_S = 0.5
# Longer than a healthy monitor takes to answer.
SPOOL_AFTER_S = 2.0


class Spooler:
    def __init__(self, buffer: Buffer, spool: Spool) -> None:
        self.wake = threading.Event()
        self.done = threading.Event()
        self._buffer = buffer
        self._spool = spool
        self._log = ThrottledLog()
        self._finishing = False
        self._logged_drops = 0
        self._reports_due = 0.0
        self._reports_every_s = SPOOL_AFTER_S

    @property
    def is_filling(self) -> bool:
        return self._buffer.size > self._buffer.limit // 4

    def finish(self) -> None:
        self._finishing = True
        self.wake.set()

    def run(self) -> None:
        while not self._finishing:
            self.wake.wait(TICK_S)
            self.wake.clear()
            if self.is_filling or self._buffer.waited_s() > SPOOL_AFTER_S:
                if not self._spool_events():
                    self._spool_reports_if_due()
                    # Without a pause, each new event would have the full spool measured again.
                    time.sleep(0.1)
            elif not self._buffer.size:
                self._reports_every_s = SPOOL_AFTER_S
            self._log_drops()
        self._spool_events()
        self._buffer.abandon("the client closed, and its spool could take no more")
        self._buffer.report_losses()
        self._write(self._buffer.reports())
        self._log.reset("lost")
        self._log_drops()
        self.done.set()

    def _spool_events(self) -> bool:
        """False if some had to stay in memory."""
        if not (left := self._buffer.size):
            return True
        try:
            room = self._spool.room() + self._buffer.journal.size  # the journal's files then go
        except Exception as error:
            return self._cannot_spool(str(error))
        while left > 0 and (lines := self._buffer.oldest(min(room, FILE_BYTES))):
            size = sum(map(len, lines.values()))
            if size > room:
                return self._cannot_spool("it is full; see RUNWATCH_SPOOL_MB")
            if not self._write(lines):
                return False
            self._buffer.count(spooled=len(lines))
            room, left = room - size, left - size
        return True

    def _spool_reports_if_due(self) -> None:
        """A loss must be known even after a kill. It backs off, as reports pass the size limit."""
        now = time.monotonic()
        if (
            now >= self._reports_due
            and (reports := self._buffer.reports())
            and self._write(reports)
        ):
            self._reports_due = now + self._reports_every_s
            self._reports_every_s *= 2

    def _write(self, lines: Lines) -> bool:
        try:
            if lines:
                self._spool.write(list(lines.values()))
        except Exception as error:
            return self._cannot_spool(str(error))
        self._buffer.remove(lines)
        return True

    def _cannot_spool(self, reason: str) -> bool:
        self._log.warn("spool", f"cannot spool to {self._spool.folder}: {reason}")
        return False

    def _log_drops(self) -> None:
        dropped = self._buffer.counts().dropped
        text = (
            f"{dropped} event(s) dropped so far, most recently because {self._buffer.latest_cause}"
        )
        if dropped > self._logged_drops and self._log.warn("lost", text):
            self._logged_drops = dropped
