"""Events on disk, until the monitor is back.

A file is written whole, then renamed, and never changed. So processes can share a folder with no
lock: at worst two of them send one file, and its ids make that harmless.
"""

import hashlib
import os
import random
import time
import uuid
from contextlib import suppress
from pathlib import Path

from runwatch_client.settings import MEGABYTE, Settings, variable

FILE_BYTES = 256 * 1024
ABANDONED_S = 3600


class Spool:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._latest: Path | None = None
        # Resolved now, since a harness may change its working directory.
        self.folder = _folder(settings)
        # Its own generator, so as not to disturb an eval's seeded one.
        self._chance = random.Random()

    def room(self) -> int:
        self._prepare()
        used = 0
        for path in self.folder.iterdir():
            with suppress(FileNotFoundError):
                status = path.stat()
                used += status.st_size
                if path.suffix == ".part" and status.st_mtime < time.time() - ABANDONED_S:
                    path.unlink()
        return int(self._settings.spool_mb * MEGABYTE) - used

    def write(self, lines: list[bytes]) -> None:
        """A small latest file is folded into the new one, so that a long outage makes few files."""
        self._prepare()
        earlier = b""
        with suppress(FileNotFoundError):
            if self._latest and self._latest.stat().st_size < FILE_BYTES:
                earlier = self._latest.read_bytes()
        path = self.folder / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.jsonl"
        part = path.with_suffix(".part")
        try:
            with open(part, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.writelines([earlier, *lines])
            part.rename(path)
        finally:
            part.unlink(missing_ok=True)
        if earlier and self._latest:
            self._latest.unlink(missing_ok=True)
        self._latest = path

    def next_file(self) -> tuple[Path, list[bytes]] | None:
        """One of the oldest, by chance, so that processes seldom pick the same one."""
        with suppress(OSError):
            self._require_own()
            oldest = sorted(self.folder.glob("*.jsonl"))[:16]
            self._chance.shuffle(oldest)
            for path in oldest:
                with suppress(OSError):
                    return path, [line + b"\n" for line in path.read_bytes().splitlines() if line]
        return None

    def _prepare(self) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        self._require_own()

    def _require_own(self) -> None:
        """Another user's folder could leak transcripts, or have events sent with our token."""
        if hasattr(os, "geteuid") and self.folder.lstat().st_uid != os.geteuid():
            raise PermissionError(f"{self.folder} belongs to another user")


def _folder(settings: Settings) -> Path:
    state = variable("XDG_STATE_HOME") or "~/.local/state"
    root = Path(settings.spool or Path(state, "runwatch", "spool"))
    with suppress(OSError, RuntimeError):
        root = root.expanduser().absolute()
    destination = (settings.destination or "").encode(errors="replace")
    return root / hashlib.sha256(destination).hexdigest()[:16]
