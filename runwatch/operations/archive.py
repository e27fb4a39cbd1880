"""Move runs to the archive and back. No request names a path."""

from datetime import UTC, datetime
from typing import Any

import msgspec

from runwatch.archive import retention, selection, verification
from runwatch.archive.selection import ArchiveRequest, RestoreRequest
from runwatch.operations.context import Context
from runwatch.operations.registry import NoFields, operation
from runwatch.store.readonly import plain


@operation("GET", "archive")
def list_archive(context: Context, _: NoFields) -> Any:
    """Returns the view `archives`."""
    with context.database.reading() as session:
        return plain(session.records("archive/listed"))


@operation("POST", "archive", is_job=True)
def archive(context: Context, request: ArchiveRequest) -> Any:
    """Archives, as a job."""
    now = datetime.now(UTC)
    if request.dry_run:
        with context.database.reading() as session:
            outcomes = selection.dry_run(session, request, str(context.archive_folder), now)
    else:
        with context.archiver() as archiver:
            outcomes = archiver.archive(request, now)
        retention.compact(context.database, now)
    return msgspec.to_builtins(outcomes)


@operation("POST", "archive/verify", is_job=True)
def verify(context: Context, _: NoFields) -> Any:
    """Verifies, as a job."""
    return msgspec.to_builtins(verification.verify(context.database, context.archive_folder))


@operation("POST", "restore", is_job=True)
def restore(context: Context, request: RestoreRequest) -> Any:
    """Restores, as a job."""
    with context.archiver() as archiver:
        return msgspec.to_builtins(archiver.restore(request, datetime.now(UTC)))
