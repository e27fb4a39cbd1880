"""Events on disk, until the monitor is back.

A file is written whole, then renamed, and never changed, unless its writer holds a lock on it. So
processes can share a folder: at worst two of them send one file, and its ids make that harmless.
"""

import hashlib
import os
import random
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from .settings import MEGABYTE, Settings, variable

if sys.platform != "win32":
    import fcntl

FILE_BYTES = 256 * 1024
IN_ORDER_BYTES = 8 * FILE_BYTES
ABANDONED_S = 3600


class Spool:
    """`in_order` is for a folder that one process has to itself, and sends oldest first."""

    def __init__(self, folder: Path, limit_mb: float, *, in_order: bool = False) -> None:
        self.folder, self.limit, self.in_order = folder, int(limit_mb * MEGABYTE), in_order
        self._latest: Path | None = None
        # Its own generator, so as not to disturb an eval's seeded one.
        self._random = random.Random()

    def room(self) -> int:
        self._prepare()
        return self.limit - self._used()

    def must_go_first(self) -> bool:
        """Whether new events should wait for these. They never wait behind a large backlog."""
        with suppress(OSError):
            return self.in_order and self._used() <= IN_ORDER_BYTES
        return False

    def write(self, lines: list[bytes]) -> None:
        """A small latest file is folded into the new one, so that a long outage makes few files."""
        self._prepare()
        earlier = b""
        with suppress(FileNotFoundError):
            if self._latest and self._latest.stat().st_size < FILE_BYTES:
                earlier = self._latest.read_bytes()
        path = self._new_path()
        part = path.with_suffix(".part")
        try:
            with open(part, "xb", opener=_private) as file:
                file.writelines([earlier, *lines])
                file.flush()
                os.fsync(file.fileno())
            part.rename(path)
        finally:
            part.unlink(missing_ok=True)
        if earlier and self._latest:
            self._latest.unlink(missing_ok=True)
        self._latest = path

    def open_locked(self) -> tuple[Path, BinaryIO]:
        """A new, unbuffered file, which no client sends for as long as it is open."""
        self._prepare()
        path = self._new_path()
        part = path.with_suffix(".part")
        file = open(part, "xb", buffering=0, opener=_private)  # noqa: SIM115
        try:
            _lock(file, exclusive=True)
            part.rename(path)
        except OSError:
            file.close()
            part.unlink(missing_ok=True)
            raise
        return path, file

    def next_file(self) -> tuple[Path, list[bytes]] | None:
        """One of the oldest. It is picked at random, so that processes seldom pick the same."""
        with suppress(OSError):
            self._require_own()
            oldest = sorted(self.folder.glob("*.jsonl"))[:16]
            if not self.in_order:
                self._random.shuffle(oldest)
            for path in oldest:
                with suppress(OSError), path.open("rb") as file:
                    if not _is_locked(file):
                        return path, [line + b"\n" for line in file.read().splitlines() if line]
        return None

    def _used(self) -> int:
        used = 0
        for path in self.folder.iterdir():
            with suppress(FileNotFoundError):
                status = path.stat()
                used += status.st_size if path.suffix in (".jsonl", ".part") else 0
                if path.suffix == ".part" and status.st_mtime < time.time() - ABANDONED_S:
                    path.unlink()
        return used

    def _new_path(self) -> Path:
        return self.folder / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.jsonl"

    def _prepare(self) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        self._require_own()

    def _require_own(self) -> None:
        """Another user's folder could leak transcripts, or have events sent with our token."""
        if hasattr(os, "geteuid") and self.folder.lstat().st_uid != os.geteuid():
            raise PermissionError(f"{self.folder} belongs to another user")


def spool_root(settings: Settings) -> Path:
    """An absolute path, since a harness may change its working directory."""
    state = variable("XDG_STATE_HOME") or "~/.local/state"
    root = Path(settings.spool or Path(state, "runwatch", "spool"))
    with suppress(OSError, RuntimeError):
        root = root.expanduser().absolute()
    return root


def spool_of(settings: Settings) -> Spool:
    """Each destination has its own folder."""
    destination = (settings.destination or "").encode(errors="replace")
    folder = spool_root(settings) / hashlib.sha256(destination).hexdigest()[:16]
    return Spool(folder, settings.spool_mb)


def _private(name: str, flags: int) -> int:
    return os.open(name, flags, 0o600)


def _lock(file: BinaryIO, *, exclusive: bool) -> None:
    if sys.platform == "win32":
        raise OSError("Windows has no flock")
    fcntl.flock(file, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)


def _is_locked(file: BinaryIO) -> bool:
    try:
        _lock(file, exclusive=False)
    except OSError as error:  # any other kind means that the file system has no locks
        return isinstance(error, BlockingIOError)
    return False
