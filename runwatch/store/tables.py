"""Python values as Arrow tables, which is how DuckDB takes rows in bulk."""

from collections.abc import Collection, Sequence
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.json

from runwatch.events.model import Event
from runwatch.store.session import Session

TEXT = pa.string()
NUMBER = pa.int64()
REAL = pa.float64()
TRUTH = pa.bool_()
TIME = pa.timestamp("us", "UTC")

_FROM_DUCKDB = {
    "VARCHAR": TEXT,
    "VARCHAR[]": pa.list_(TEXT),
    "UHUGEINT": TEXT,  # the key, which the insert hashes
    "BIGINT": NUMBER,
    "INTEGER": NUMBER,
    "DOUBLE": REAL,
    "BOOLEAN": TRUTH,
    "TIMESTAMP WITH TIME ZONE": TIME,
}
_ENCODER = msgspec.json.Encoder()


def table_of(rows: Collection[Sequence[Any]], /, **columns: pa.DataType) -> pa.Table:
    values = zip(*rows, strict=True) if rows else [()] * len(columns)
    arrays = [pa.array(column, kind) for column, kind in zip(values, columns.values(), strict=True)]
    return pa.table(arrays, names=list(columns))


class EventTable:
    def __init__(self, session: Session, event: type[Event]) -> None:
        self.name = f"{event.type}_events"
        columns = session.rows("store/columns", name=self.name)
        self._schema = pa.schema([(name, _FROM_DUCKDB[kind]) for name, kind in columns])
        self._parsing = pyarrow.json.ParseOptions(
            explicit_schema=pa.schema(
                [(f.name, NUMBER if f.type == TIME else f.type) for f in self._schema]
            ),
            unexpected_field_behavior="error",
        )

    def arrow(self, events: Sequence[Event]) -> pa.Table:
        # By way of JSON, both steps run in C, and the second one without the GIL.
        lines = _ENCODER.encode_lines(events)
        reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
        parsed = pyarrow.json.read_json(pa.BufferReader(lines), reading, self._parsing)
        return parsed.cast(self._schema)
