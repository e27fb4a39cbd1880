"""A copy on disk of the events in memory, so that a kill loses none.

Its files lie in the spool, locked. The kernel lifts the locks when the process dies, and the next
client then sends the files like any others.
"""

import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from .log import ThrottledLog
from .spool import FILE_BYTES, Spool

RETRY_S = 5


@dataclass
class _Segment:
    path: Path
    file: BinaryIO
    last_key: int
    size: int = 0
    is_full: bool = False


class Journal:
    """Keys must rise. The caller holds a lock."""

    def __init__(self, spool: Spool) -> None:
        self.size = 0
        self._spool = spool
        self._segments: deque[_Segment] = deque()
        self._log = ThrottledLog()
        self._retry_at = 0.0

    def append(self, key: int, line: bytes) -> None:
        if not self._spool.limit or time.monotonic() < self._retry_at:
            return
        try:
            if not self._segments or self._segments[-1].is_full:
                self._segments.append(_Segment(*self._spool.open_locked(), key))
            segment = self._segments[-1]
            # Full until the line is whole, so that nothing follows one that was cut short.
            segment.last_key, segment.is_full = key, True
            written = segment.file.write(line)
            segment.size, self.size = segment.size + written, self.size + written
            if written < len(line):
                raise OSError("the disk is full")
            segment.is_full = segment.size >= FILE_BYTES
        except Exception as error:
            self._retry_at = time.monotonic() + RETRY_S
            text = f"cannot write to {self._spool.folder} ({error}), so a kill would lose events"
            self._log.warn("journal", text)

    def discard_before(self, key: float) -> None:
        while self._segments and self._segments[0].last_key < key:
            segment = self._segments.popleft()
            self.size -= segment.size
            with suppress(OSError), segment.file:
                segment.path.unlink()
