"""Stop intake while the disk still has room for alerts, notifications and acknowledgements.

DuckDB survives a commit that finds the disk full, but a checkpoint that does makes the database
unusable until it is opened again. So no checkpoint is tried while room is short.
"""

import shutil
from contextlib import suppress
from pathlib import Path

from runwatch import words
from runwatch.store.database import Database, StoreError

# A checkpoint needs room for the log, and for a copy of each table's unfinished row group.
RESERVE_BYTES = 256_000_000
RESERVE_SHARE = 0.25  # of a small disk
# Intake resumes with this much more, so that it does not stop and start at the limit.
RESUME_FACTOR = 1.25
# Unused blocks of the file count as room, but the log cannot use them.
LOG_SHARE = 0.25


class DiskFullError(StoreError):
    pass


class DiskSpace:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._path = database.path.resolve()
        self.shortage: str | None = None

    def measure(self) -> None:
        disk = shutil.disk_usage(self._path.parent)
        reserve = min(RESERVE_BYTES, RESERVE_SHARE * disk.total)
        to_resume = RESUME_FACTOR * reserve
        wanted, logged = to_resume if self.shortage else reserve, log_bytes(self._database)
        lacking = wanted + logged - disk.free
        is_short = lacking > 0 and (disk.free < LOG_SHARE * wanted or lacking > self._reusable())
        if is_short and not self.shortage:
            self.shortage = (
                "the disk is full, so intake is paused until "
                f"{words.size(to_resume + logged)} is free in {self._path.parent}"
            )
            self._database.hold_checkpoints(True)
        elif self.shortage and not is_short:
            self._database.hold_checkpoints(False)
            self.shortage = None

    def require(self) -> None:
        self.measure()
        if self.shortage:
            raise DiskFullError(self.shortage)

    def _reusable(self) -> int:
        with self._database.reading() as session:
            return int(session.value("store/reusable"))


def log_bytes(database: Database) -> int:
    """What has been committed since the last checkpoint, and is not yet in the file."""
    with suppress(FileNotFoundError):
        return Path(f"{database.path.resolve()}.wal").stat().st_size
    return 0
