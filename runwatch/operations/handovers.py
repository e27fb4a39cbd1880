"""Write, list and accept handovers."""

from datetime import UTC, datetime
from typing import Annotated, Any

from msgspec import Meta, Struct

from runwatch.handover import period, storage
from runwatch.operations.context import Context
from runwatch.operations.registry import ById, operation
from runwatch.store.readonly import plain


class HandoverFilter(Struct):
    limit: Annotated[int, Meta(ge=0, lt=10**9)] = 50


class Acceptance(ById, forbid_unknown_fields=True):
    by: period.Name | None = None


@operation("GET", "handovers")
def list_handovers(context: Context, request: HandoverFilter) -> Any:
    """Lists the newest."""
    with context.database.reading() as session:
        return plain(storage.kept(session, request.limit))


@operation("GET", "handovers/{id}")
def get_handover(context: Context, request: ById) -> Any:
    """Returns one, with `html` and `markdown`."""
    with context.database.reading() as session:
        entry = storage.entry_of(session, request.id)
        return plain(entry) | _texts(storage.texts_of(session, request.id))


@operation("POST", "handovers")
def hand_over(context: Context, request: period.Request) -> Any:
    """Writes and stores a handover."""
    return plain(context.handover_writer.hand_over(request, datetime.now(UTC)))


@operation("POST", "handovers/report")
def report(context: Context, request: period.Request) -> Any:
    """Writes one without storing it."""
    draft = context.handover_writer.report(request, datetime.now(UTC))
    return plain(draft.entry) | _texts(draft.texts)


@operation("POST", "handovers/{id}/accept")
def accept(context: Context, request: Acceptance) -> Any:
    """Accepts a handover."""
    return plain(context.handover_writer.accept(request.id, request.by, datetime.now(UTC)))


def _texts(texts: storage.Texts) -> dict[str, str]:
    return {"html": texts.page, "markdown": texts.markdown}
