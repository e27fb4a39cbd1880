"""Copy the database as it stands at one moment, while it goes on taking events."""

import os
import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from runwatch import words
from runwatch.archive import atomic
from runwatch.archive.errors import ArchiveError, reported_as
from runwatch.archive.tables import Checksum, Rows, Table, rebatched, tables_of
from runwatch.store.database import Database
from runwatch.store.session import Session

CHUNK_ROWS, CHUNK_BYTES = 122_880, 32_000_000
MEMORY = "400MB"


@dataclass(frozen=True)
class Backup:
    events: int
    bytes: int
    sha256: str


def back_up(
    database: Database, path: Path, check_cancelled: Callable[[], None] = lambda: None
) -> Backup:
    """The database may reach no file, so its rows go through Arrow into a new one."""
    with reported_as(f"cannot write {path}"), atomic.replacing(path) as draft:
        with database.reading() as source:
            _check_room(source, path)
            tables = tables_of(source)
            expected = _checksums(source, tables)
            with closing(_opened(draft)) as copy, closing(copy.session()) as target:
                for table in tables.values():
                    _copy(table, source, target, check_cancelled)
                for name, count in source.rows("archive/sequences"):
                    target.run("archive/advance", table=name, count=count)
                target.run("archive/checkpoint")
        atomic.flush(draft)
        with closing(_opened(draft, read_only=True)) as copy, copy.reading() as session:
            found = _checksums(session, tables)
        if wrong := [name for name in tables if found[name] != expected[name]]:
            raise ArchiveError(f"the copy of {wrong[0]} does not read back as it was written")
        events = sum(found[name][0] for name, table in tables.items() if table.holds_events)
        return Backup(events, draft.stat().st_size, atomic.digest_of(draft))


def receive(path: Path, made: Backup, fetch: Callable[[Callable[[bytes], object]], None]) -> None:
    """Store a backup that a server has made. `fetch` hands it over piece by piece."""
    with reported_as(f"cannot write {path}"), atomic.replacing(path) as draft:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            fetch(file.write)
        atomic.flush(draft)
        if atomic.digest_of(draft) != made.sha256:
            raise ArchiveError("the backup did not arrive as the server made it; try again")


def _opened(path: Path, *, read_only: bool = False) -> Database:
    return Database(path, read_only=read_only, memory=MEMORY, threads=1)


def _check_room(source: Session, path: Path) -> None:
    """A backup must not be what fills the monitor's disk."""
    [(used, _)] = source.rows("archive/space")
    free = shutil.disk_usage(path.absolute().parent).free
    if free < 1.5 * used:
        raise ArchiveError(
            f"{path.parent} has {words.size(free)} free, too little for a backup of about "
            f"{words.size(used)}"
        )


def _copy(
    table: Table, source: Session, target: Session, check_cancelled: Callable[[], None]
) -> None:
    target.ask(table.sql("empty"))
    with closing(Rows.from_query(table, "all_rows").batches(source)) as batches:
        for chunk in rebatched(batches, CHUNK_ROWS, CHUNK_BYTES):
            check_cancelled()
            Rows.from_arrow(table, chunk).ask(target, "append")


def _checksums(session: Session, tables: dict[str, Table]) -> dict[str, Checksum]:
    return {
        name: Rows.from_query(each, "all_rows").checksum(session) for name, each in tables.items()
    }
