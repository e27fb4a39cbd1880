"""The kept handovers, and who accepted them."""

import hashlib
import threading
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime

from runwatch import words
from runwatch.store.database import Database
from runwatch.store.session import Row, Session

# Escaping leaves no text that could pass for this.
LIBRARY_GAP = "<script data-library></script>"

# Numbers are given out in order, and two transactions that update one row would conflict.
_changing = threading.Lock()


class HandoverError(Exception):
    """The request makes no sense as it stands."""


class NoSuchHandoverError(HandoverError):
    pass


@dataclass(frozen=True)
class Texts:
    """`html` has a gap for `library`, the script that draws its charts."""

    html: str
    markdown: str
    library: str

    @property
    def page(self) -> str:
        return self.html.replace(LIBRARY_GAP, f"<script>{self.library}</script>", 1)


@dataclass(frozen=True)
class Shift:
    """It is measured from `handover`: the latest accepted one, or else the newest."""

    handover: int
    who: str | None
    since: datetime | None
    as_of: datetime
    waiting: int | None
    new_critical: int
    new_warning: int
    new_destinations: int


def kept(session: Session, limit: int = 50) -> list[Row]:
    """Newest first."""
    return session.records("handover/kept", id=None, rows=limit)


def entry_of(session: Session, handover: int) -> Row:
    for row in session.records("handover/kept", id=handover, rows=1):
        return row
    raise NoSuchHandoverError(f"there is no handover {handover}")


def texts_of(session: Session, handover: int) -> Texts:
    for html, markdown, script in session.rows("handover/document", id=handover):
        return Texts(html, markdown, zlib.decompress(script).decode())
    raise NoSuchHandoverError(f"there is no handover {handover}")


def shift_of(session: Session, now: datetime) -> Shift | None:
    """None until a handover has been kept."""
    for row in session.records("handover/shift"):
        return Shift(**row, **session.records("handover/news", as_of=row["as_of"], now=now)[0])
    return None


@contextmanager
def changing(database: Database) -> Iterator[Session]:
    """One transaction on the handovers' own tables."""
    with _changing, closing(database.session()) as session, session.transaction():
        yield session


def keep(session: Session, entry: Row, texts: Texts) -> int:
    """Within `changing`."""
    script = texts.library.encode()
    digest = hashlib.sha256(script).hexdigest()
    if not session.value("handover/has_library", digest=digest):
        session.run("handover/keep_library", digest=digest, script=zlib.compress(script))
    handover: int = session.value("handover/keep", **entry)
    session.run(
        "handover/keep_document",
        id=handover,
        html=texts.html,
        markdown=texts.markdown,
        library=digest,
    )
    return handover


def accept(database: Database, handover: int, who: str, now: datetime) -> Row:
    with changing(database) as session:
        if later := session.value("handover/later_accepted", id=handover):
            raise HandoverError(f"handover {later} came after this one, and has been accepted")
        session.run("handover/accept", id=handover, who=who, now=now)
        entry = entry_of(session, handover)
    if entry["accepted_by"] != who:
        raise HandoverError(
            f"{entry['accepted_by']} accepted handover {handover} at "
            f"{words.stamp(entry['accepted'])}; to take over from them, write a new one"
        )
    return entry
