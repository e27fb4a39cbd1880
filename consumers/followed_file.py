"""One file that is being followed, identified by its content rather than by its name."""

import hashlib
import os
import uuid
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct, field

from runwatch.consumers.framer import Framer, Record
from runwatch.events import limits

CHUNK_BYTES = limits.MEGABYTE
_MARK_BYTES = 512


class Position(Struct):
    path: str
    inode: int
    framer: Framer = field(default_factory=Framer)
    chain: str = ""
    mark: str = ""  # a digest of the first bytes and of the last that were read
    memory: str | None = None  # its format's state, such as a header


class FollowedFile:
    def __init__(self, position: Position, stream: str | None = None) -> None:
        self.stream = stream or uuid.uuid4().hex
        self.position = position
        # It was last seen by an earlier process, so what has happened to it since is unknown.
        self.resumed = stream is not None
        self.handle: BinaryIO | None = None
        self.size = position.framer.offset
        # The size and modification time at which there was nothing more to take.
        self.exhausted_at: tuple[int, int] | None = None
        self.last_change = 0.0
        self.written: int | None = None

    @property
    def offset(self) -> int:
        return self.position.framer.offset

    def saved(self) -> str:
        return msgspec.json.encode(self.position).decode()

    def attach(self, path: Path) -> bool:
        """Continue in this file, if it holds what was read so far."""
        handle = path.open("rb", buffering=0)
        if not self._continues_in(handle):
            handle.close()
            return False
        self.close()
        self.handle, self.resumed = handle, False
        self.position.path = printable_path(path)
        self.position.inode = os.fstat(handle.fileno()).st_ino
        return True

    def is_intact(self) -> bool:
        """False once it was truncated, even if it has since grown past the old offset."""
        return self.handle is not None and self._continues_in(self.handle)

    def read(self, *, final: bool = False) -> list[Record]:
        assert self.handle
        status = os.fstat(self.handle.fileno())
        self.size, self.written = status.st_size, status.st_mtime_ns // 1000
        framer = self.position.framer
        start, wanted = framer.offset, CHUNK_BYTES
        while True:
            before = max(0, start - _MARK_BYTES)
            head = _read_at(self.handle, 0, _MARK_BYTES)
            data = _read_at(self.handle, before, start - before + wanted)
            if start and _mark(head[:start], data[: start - before]) != self.position.mark:
                return []  # truncated just now; the next poll notices that
            at_end = len(data) < start - before + wanted
            records = framer.split(data[start - before :], final=final and at_end)
            if framer.offset > start or at_end:
                break
            wanted = limits.RECORD_BYTES + CHUNK_BYTES
        read = data[: framer.offset - before]
        self.position.mark = _mark(head[: framer.offset], read[-_MARK_BYTES:])
        self.exhausted_at = (status.st_size, status.st_mtime_ns) if at_end else None
        return records

    def close(self) -> None:
        if self.handle:
            self.handle.close()
        self.handle = None

    def _continues_in(self, handle: BinaryIO) -> bool:
        length = min(self.offset, _MARK_BYTES)
        head, tail = _read_at(handle, 0, length), _read_at(handle, self.offset - length, length)
        return self.offset == 0 or _mark(head, tail) == self.position.mark


def printable_path(path: Path) -> str:
    return str(path).encode(errors="replace").decode()


def _read_at(handle: BinaryIO, offset: int, length: int) -> bytes:
    handle.seek(offset)
    return handle.read(length)


def _mark(head: bytes, tail: bytes) -> str:
    return hashlib.blake2s(head + tail, digest_size=8).hexdigest()
