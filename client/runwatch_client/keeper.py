"""The thread that moves waiting events to disk, and warns of those that were lost."""

import threading
import time

from runwatch_client.backlog import Backlog, Lines
from runwatch_client.complaints import Complaints
from runwatch_client.spool import FILE_BYTES, Spool

TICK_S = 0.5
# Longer than a healthy monitor takes to answer.
PATIENCE_S = 2.0


class Keeper:
    def __init__(self, backlog: Backlog, spool: Spool) -> None:
        self.wake = threading.Event()
        self.done = threading.Event()
        self._backlog = backlog
        self._spool = spool
        self._complaints = Complaints()
        self._finishing = False
        self._warned_of = 0
        self._notes_due = 0.0
        self._notes_every_s = PATIENCE_S

    @property
    def crowded(self) -> bool:
        return self._backlog.size > self._backlog.limit // 4

    def finish(self) -> None:
        self._finishing = True
        self.wake.set()

    def run(self) -> None:
        while not self._finishing:
            self.wake.wait(TICK_S)
            self.wake.clear()
            if self.crowded or self._backlog.waited_s() > PATIENCE_S:
                if not self._spool_events():
                    self._spool_notes_if_due()
                    # Without a pause, each new event would have the full spool measured again.
                    time.sleep(0.1)
            elif not self._backlog.size:
                self._notes_every_s = PATIENCE_S
            self._warn_of_losses()
        self._spool_events()
        self._backlog.abandon("the client closed, and its spool could take no more")
        self._backlog.note_losses()
        self._write(self._backlog.notes())
        self._complaints.forget("lost")
        self._warn_of_losses()
        self.done.set()

    def _spool_events(self) -> bool:
        """False if some had to stay in memory."""
        if not (left := self._backlog.size):
            return True
        try:
            room = self._spool.room() + self._backlog.journal.size  # whose place they take
        except Exception as error:
            return self._cannot_spool(str(error))
        while left > 0 and (lines := self._backlog.oldest(min(room, FILE_BYTES))):
            size = sum(map(len, lines.values()))
            if size > room:
                return self._cannot_spool("it is full; see RUNWATCH_SPOOL_MB")
            if not self._write(lines):
                return False
            self._backlog.tally(spooled=len(lines))
            room, left = room - size, left - size
        return True

    def _spool_notes_if_due(self) -> None:
        """So that a loss is known even after a kill. Ever more seldom, as notes pass the bound."""
        now = time.monotonic()
        if now >= self._notes_due and (notes := self._backlog.notes()) and self._write(notes):
            self._notes_due = now + self._notes_every_s
            self._notes_every_s *= 2

    def _write(self, lines: Lines) -> bool:
        try:
            if lines:
                self._spool.write(list(lines.values()))
        except Exception as error:
            return self._cannot_spool(str(error))
        self._backlog.remove(lines)
        return True

    def _cannot_spool(self, reason: str) -> bool:
        self._complaints.warn("spool", f"cannot spool to {self._spool.folder}: {reason}")
        return False

    def _warn_of_losses(self) -> None:
        dropped = self._backlog.counts().dropped
        text = f"{dropped} event(s) dropped so far, lately because {self._backlog.latest_cause}"
        if dropped > self._warned_of and self._complaints.warn("lost", text):
            self._warned_of = dropped
