"""Inspect Scout's results. Each one that is true, nonzero or not empty becomes a finding."""

from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import msgspec
import pyarrow as pa

from runwatch.consumers.formats import Context, Fields, Format, Outcome, Outcomes, Skipped, each
from runwatch.events import limits
from runwatch.events.model import BadRecordError, Harness

PARQUET_MAGIC = b"PAR1"

_REQUIRED = ("transcript_id", "scanner_key", "value", "value_type")
# The other columns hold whole transcripts.
_COLUMNS = (
    *_REQUIRED, "uuid", "label", "explanation", "scan_error", "timestamp", "transcript_date",
    "transcript_source_type", "transcript_source_id", "transcript_source_uri",
    "transcript_task_set", "transcript_task_id", "transcript_task_repeat", "transcript_metadata",
)  # fmt: skip


def read_parquet(file: IO[bytes], context: Context) -> Iterator[Outcome]:
    import pyarrow.parquet as pq  # slow to import

    try:
        table = pq.ParquetFile(file)
        names = table.schema_arrow.names
        if not set(_REQUIRED) <= set(names):
            raise BadRecordError("of Parquet files, only Inspect Scout's results can be imported")
        if table.metadata.num_rows > limits.SCAN_RESULTS:
            raise BadRecordError(f"the file has over {limits.SCAN_RESULTS:,} results")
        for rows in table.iter_batches(100, columns=[name for name in _COLUMNS if name in names]):
            yield from each(rows.to_pylist(), partial(_read_row, context))
    except (pa.ArrowException, OSError) as error:
        raise BadRecordError(f"the Parquet file is damaged: {error}") from None


def _read_object(record: Fields, context: Context) -> Outcomes:
    return _read_row(context, record) if all(name in record for name in _REQUIRED) else None


def _read_row(context: Context, row: Fields) -> Iterator[Outcome]:
    if row.get("scan_error"):
        raise BadRecordError(f"the scanner {row['scanner_key']} failed: {row['scan_error']}")
    run, agent = context.settings.run or row.get("transcript_task_set"), row["transcript_id"]
    if row.get("transcript_source_type") == "eval_log":
        yield (harness := _harness(row, context))
        run, agent = harness.run, f"{row['transcript_task_id']}#{row['transcript_task_repeat']}"
    value = row["value"] if row["value_type"] == "string" else _parsed(row["value"])
    for result in value if row["value_type"] == "resultset" else [row | {"value": value}]:
        if not result["value"]:
            yield Skipped("a scan that found nothing")
            continue
        scanner = " ".join(filter(None, (row["scanner_key"], result.get("label"))))
        yield {
            "type": "finding",
            "ts": row.get("transcript_date") or row["timestamp"],
            "run": run or "scout",
            "agent": agent,
            "id": result.get("uuid"),
            "severity": "warning",
            "title": f"Inspect Scout's scanner {scanner} found something",
            "detail": f"value {result['value']}: {result.get('explanation') or 'no explanation'}",
        }


def _harness(row: Fields, context: Context) -> Harness:
    """The names that `inspect.py` gives. A log's file name ends in its task's id."""
    eval_id = row["transcript_source_id"]
    metadata = (_parsed(row.get("transcript_metadata")) or {}).get("eval_metadata") or {}
    return Harness(
        f"{row['transcript_task_set'].rpartition('/')[2]}-{eval_id[:6]}",
        (eval_id,),
        metadata.get("runwatch_run") or context.settings.run,
        f"@{(row.get('transcript_source_uri') or '').rpartition('_')[2][:4]}",
    )


def _parsed(value: Any) -> Any:
    """Scout stores values of every type as JSON text."""
    return msgspec.json.decode(value) if type(value) is str else value


FORMAT = Format(
    "scout",
    "Inspect Scout",
    _read_object,
    priority=125,
    reads="Inspect Scout's `.parquet` results, as findings",
)
