"""The monitor's status, and SQL over its views."""

from typing import Any

from msgspec import Struct

from runwatch.archive.disk import disk_status
from runwatch.monitor.status import status_of
from runwatch.operations.context import Context
from runwatch.operations.registry import NoFields, operation
from runwatch.store import readonly


class QueryRequest(Struct):
    sql: str


@operation("GET", "status")
def get_status(context: Context, _: NoFields) -> Any:
    """Matches `runwatch status --json`."""
    disk = disk_status(context.database, context.forecast)
    return status_of(context.database, context.monitor) | {"disk": disk}


@operation("POST", "query")
def query(context: Context, request: QueryRequest) -> Any:
    """Returns `columns` and `rows`."""
    return vars(readonly.ask(context.database, request.sql))
