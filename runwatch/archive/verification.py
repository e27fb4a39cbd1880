"""Find an archived part's files, and make sure that they are as they were written."""

from pathlib import Path

from runwatch import words
from runwatch.archive import atomic, layout
from runwatch.archive.errors import ArchiveError
from runwatch.archive.parquet import File
from runwatch.archive.selection import Outcome
from runwatch.store.database import Database
from runwatch.store.session import Row, Session


def files_of(session: Session, part: Row) -> list[File]:
    return [File(**row) for row in session.records("archive/files", **part)]


def locate(file: File, part: Row, folder: Path) -> Path:
    """An unchanged copy of the file. The archive may have been moved to `folder` since."""
    folders = list(dict.fromkeys((Path(part["folder"]), folder)))
    folders += [each / layout.SUPERSEDED for each in folders]
    there = [each / file.path for each in folders if (each / file.path).is_file()]
    for path in there:
        if atomic.digest_of(path) == file.digest:
            return path
    if there:
        raise ArchiveError(f"{there[0]} has changed since it was verified; put a good copy there")
    raise ArchiveError(f"{folders[0] / file.path} is missing; put it back there")


def verify(database: Database, folder: Path) -> list[Outcome]:
    """Of each part whose rows the database no longer has, oldest first."""
    with database.reading() as session:
        parts = session.records("archive/parts", states=["leaving", "archived", "returning"])
        with_files = [(part, files_of(session, part)) for part in reversed(parts)]
    return [_verified(part, files, folder) for part, files in with_files]


def _verified(part: Row, files: list[File], folder: Path) -> Outcome:
    try:
        for file in files:
            locate(file, part, folder)
    except (ArchiveError, OSError) as error:
        return Outcome(part["run"], "damaged", part["events"], reason=words.first_line(error))
    return Outcome(part["run"], "whole", part["events"])
