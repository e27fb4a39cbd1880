"""Any stored table's rows on their way to a file and back, whichever columns it has."""

import re
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from runwatch import queries
from runwatch.archive.errors import ArchiveError
from runwatch.store.session import Row, Session, parsed

BATCH_ROWS = 1_024

# Every reader of Parquet has these. Any other, such as a 128-bit integer, travels as its text.
_PORTABLE = {
    "VARCHAR", "BLOB", "BOOLEAN", "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "FLOAT", "DOUBLE",
    "DATE", "TIMESTAMP WITH TIME ZONE",
}  # fmt: skip
_SEQ_RANGE = 200_000
_DAY_US = 86_400_000_000

# A count of rows, then one sum for each column. Those of two sets of rows add up.
Checksum = tuple[int, ...]


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, str]

    @property
    def holds_events(self) -> bool:
        return self.name.endswith("_events") and {"seq", "ts", "run", "key"} <= self.columns.keys()

    @property
    def kind(self) -> str:
        return self.name.removesuffix("_events")

    @property
    def anchor(self) -> str:
        """The column that grows as rows are stored, so that a range of it is quick to find."""
        growing = (name for name in ("seq", "ts", "received") if name in self.columns)
        return next(growing, next(iter(self.columns)))

    def with_columns(self, names: Iterable[str]) -> "Table":
        """With only the columns of a file, which an earlier format may have written."""
        if unknown := [name for name in names if name not in self.columns]:
            raise ArchiveError(f"{self.name} has no column {unknown[0]}, which the archive holds")
        return replace(self, columns={name: self.columns[name] for name in names})

    def sql(self, query: str, rows: str = "") -> str:
        """Names cannot be bound. These all come from the database's own catalogue."""
        anchor, names = _quoted(self.anchor), list(map(_quoted, self.columns))
        kinds = list(zip(names, self.columns.values(), strict=True))
        by_seq = self.anchor == "seq"
        parts = {
            "table": _quoted(self.name),
            "rows": rows,
            "anchor": anchor,
            "time": "ts" if by_seq else anchor,
            "range": f"seq // {_SEQ_RANGE}" if by_seq else f"epoch_us({anchor}) // {_DAY_US}",
            "portable": ", ".join(f"{name}{_cast(kind)} AS {name}" for name, kind in kinds),
            "native": ", ".join(f"{name}::{kind} AS {name}" for name, kind in kinds),
            "alike": " AND ".join(f"stored.{n} IS NOT DISTINCT FROM back.{n}" for n in names),
        }
        text = queries.sql(f"archive/{query}").rstrip().removesuffix(";")
        return re.sub(r"\{(\w+)\}", lambda found: parts[found[1]], text)


@dataclass(frozen=True)
class Rows:
    """Some of one table's rows."""

    table: Table
    sql: str
    arguments: Row = field(default_factory=dict)

    @classmethod
    def from_query(cls, table: Table, query: str, /, **arguments: Any) -> "Rows":
        return cls(table, table.sql(query), arguments)

    @classmethod
    def from_arrow(cls, table: Table, filed: pa.Table) -> "Rows":
        return cls.from_query(table.with_columns(filed.column_names), "native", filed=filed)

    def ask(self, session: Session, query: str, /, **more: Any) -> pa.Table:
        return session.ask(self.table.sql(query, self.sql), **self.arguments, **more)

    def ranges(self, session: Session) -> list[Row]:
        return list(self.ask(session, "ranges").to_pylist())

    def within(self, span: Row) -> "Rows":
        bounds = {"first": span["first"], "last": span["last"]}
        return Rows(self.table, self.table.sql("range", self.sql), self.arguments | bounds)

    def checksum(self, session: Session) -> Checksum:
        return tuple(int(column[0].as_py()) for column in self.ask(session, "checksum").columns)

    def batches(self, session: Session) -> Generator[pa.RecordBatch]:
        """The session can do nothing else until they have all been taken."""
        [statement] = parsed(sql := self.table.sql("portable", self.sql))
        given = {name: self.arguments[name] for name in statement.named_parameters}
        # Only a relation streams: `execute` would hold the whole result first.
        with session.connection.sql(sql, params=given).to_arrow_reader(BATCH_ROWS) as reader:
            yield from reader


def tables_of(session: Session) -> dict[str, Table]:
    return {
        name: Table(name, dict(zip(columns, kinds, strict=True)))
        for name, columns, kinds in session.rows("archive/columns")
    }


def total(checksums: Iterable[Checksum]) -> Checksum:
    return tuple(map(sum, zip(*checksums, strict=True)))


def rebatched(batches: Iterable[pa.RecordBatch], rows: int, size: int) -> Iterator[pa.Table]:
    """In tables of about so many rows or bytes, whichever comes first."""
    held: list[pa.RecordBatch] = []
    held_rows = held_bytes = 0
    for batch in batches:
        held.append(batch)
        held_rows, held_bytes = held_rows + len(batch), held_bytes + batch.nbytes
        if held_rows >= rows or held_bytes >= size:
            yield pa.Table.from_batches(held)
            held, held_rows, held_bytes = [], 0, 0
    if held:
        yield pa.Table.from_batches(held)


def _cast(kind: str) -> str:
    # The same digits, a hundred times sooner.
    return "::BIGNUM::VARCHAR" if kind == "UHUGEINT" else f"::{_portable(kind)}"


def _portable(kind: str) -> str:
    if kind.endswith("[]"):
        return f"{_portable(kind[:-2])}[]"
    return kind if kind in _PORTABLE else "VARCHAR"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
