"""What an operator has stopped, kept on disk because a retry may come in another process."""

import hashlib
import os
from pathlib import Path

from ..log import log

Key = tuple[object, ...]


class Stopped:
    """One file for each key, which a person deletes to let it run again. No folder, no record."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._unwritten: set[Key] = set()

    def add(self, *keys: Key) -> None:
        for key in keys if self._folder else ():
            path = self._path(key)
            try:
                path.parent.mkdir(0o700, parents=True, exist_ok=True)
                path.write_text(f"{key!a}\n")
            except OSError as error:
                self._unwritten.add(key)
                log.warning("runwatch: the stop will hold only in this process (%s)", error)

    def holds(self, subject: str, *keys: Key) -> bool:
        if not self._folder:
            return False
        if files := " ".join(filter(os.path.exists, map(str, map(self._path, keys)))):
            log.warning("runwatch: %s was stopped. To let it run, delete %s", subject, files)
        return bool(files or self._unwritten.intersection(keys))

    def _path(self, key: Key) -> Path:
        return Path(self._folder or "", hashlib.sha256(ascii(key).encode()).hexdigest()[:16])
