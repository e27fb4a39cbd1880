"""Events on disk, oldest first, until the monitor is back."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

# A file is sent whole. This is under the 1 MB that proxies and brokers commonly allow.
BATCH_BYTES = 256 * 1024


class Spool:
    """One thread may add while another takes."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.folder, self.limit = folder, limit
        self._lock = threading.Lock()
        self._sizes = {path: path.stat().st_size for path in sorted(folder.glob("*.jsonl"))}
        self.size = sum(self._sizes.values())
        self._growing: Path | None = None

    def add(self, lines: Sequence[bytes], past_limit: bool = False) -> bool:
        """All of them, or none."""
        chunk = b"".join(lines)
        with self._lock:
            if self.size + len(chunk) > self.limit and not past_limit:
                return False
            path = self._growing
            if path is None or self._sizes[path] + len(chunk) > BATCH_BYTES:
                path = self.folder / f"{time.time_ns()}.jsonl"
            try:
                with path.open("ab") as file:
                    file.write(chunk)
            except OSError:
                # It may end in half a line now, after which nothing can be added.
                self._growing = None
                if path not in self._sizes:
                    with suppress(OSError):
                        path.unlink()
                return False
            self._growing = path
            self._sizes[path] = self._sizes.get(path, 0) + len(chunk)
            self.size += len(chunk)
        return True

    def oldest(self) -> Path | None:
        """Nothing more is added to it."""
        with self._lock:
            path = next(iter(self._sizes), None)
            if path == self._growing:
                self._growing = None
        return path

    def read(self, path: Path) -> bytes:
        """Less a last line that a crash cut short."""
        content = path.read_bytes()
        return content[: content.rfind(b"\n") + 1]

    def remove(self, path: Path) -> None:
        with self._lock:
            self.size -= self._sizes.pop(path)
        with suppress(OSError):
            path.unlink()
