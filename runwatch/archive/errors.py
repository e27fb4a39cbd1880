"""How archiving, restoring or backing up can fail."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import pyarrow as pa

from runwatch import words
from runwatch.store.database import StoreError


class ArchiveError(StoreError):
    pass


@contextmanager
def reported_as(what: str) -> Iterator[None]:
    """A failure of the disk or the database, as a sentence that begins with `what`."""
    try:
        yield
    except (OSError, duckdb.Error, pa.ArrowException) as error:
        raise ArchiveError(f"{what}: {words.first_line(error)}") from error
