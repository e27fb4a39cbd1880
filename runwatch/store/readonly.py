"""An operator's own SQL: one SELECT, within a time limit, that reaches no file."""

import base64
import json
import math
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import duckdb

from runwatch.store.database import Database

TIME_LIMIT_S = 60
ROW_LIMIT = 1_000_000


class QueryError(Exception):
    pass


@dataclass(frozen=True)
class Answer:
    columns: list[str]
    rows: list[list[Any]]


def ask(database: Database, sql: str, time_limit_s: float = TIME_LIMIT_S) -> Answer:
    answer = first_rows(database, sql, ROW_LIMIT + 1, time_limit_s)
    if len(answer.rows) > ROW_LIMIT:
        raise QueryError(f"the answer has over {ROW_LIMIT:,} rows; add a WHERE or a LIMIT")
    return Answer(answer.columns, [[plain(value) for value in row] for row in answer.rows])


def first_rows(database: Database, sql: str, count: int, time_limit_s: float) -> Answer:
    """With the values as DuckDB gives them."""
    try:
        with database.reading(time_limit_s) as session:
            statements = session.connection.extract_statements(sql)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise QueryError("queries are read-only: give exactly one SELECT statement")
            result = session.connection.execute(sql)
            columns = [column[0] for column in result.description]
            rows = result.fetchmany(count)
    except duckdb.InterruptException:
        raise QueryError(f"the query was stopped at its limit of {time_limit_s:g} s") from None
    except duckdb.Error as error:
        raise QueryError(str(error)) from None
    return Answer(_distinct(columns), list(map(list, rows)))


def plain(value: Any) -> Any:
    """A value as JSON holds it, with times in RFC 3339 UTC."""
    match value:
        case None | str() | int():
            return value
        case float():
            return value if math.isfinite(value) else None
        case datetime():
            moment = value.astimezone(UTC) if value.tzinfo else value
            return f"{moment.replace(tzinfo=None).isoformat()}Z"
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case Decimal():
            return int(value) if value == value.to_integral_value() else float(value)
        case bytes():
            return base64.b64encode(value).decode()
        case list() | tuple():
            return [plain(item) for item in value]
        case dict():
            return {_key(key): plain(item) for key, item in value.items()}
    return str(value)


def _key(key: Any) -> str:
    spelled = plain(key)
    return spelled if isinstance(spelled, str) else json.dumps(spelled)


def _distinct(columns: list[str]) -> list[str]:
    """Rows become objects, where a repeated name would lose a column."""
    return [
        f"{name}_{index}" if name in columns[:index] else name for index, name in enumerate(columns)
    ]
