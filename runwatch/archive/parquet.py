"""Write rows to a Parquet file, prove that it holds them, and read them back."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from runwatch.archive import atomic
from runwatch.archive.errors import ArchiveError
from runwatch.archive.tables import BATCH_ROWS, Checksum, Rows, Table, rebatched, total
from runwatch.store.session import Row, Session

GROUP_ROWS, GROUP_BYTES = 100_000, 32_000_000


@dataclass(frozen=True)
class File:
    table_name: str
    path: str  # within the archive
    rows: int
    bytes: int
    digest: str


def write(
    session: Session,
    rows: Rows,
    ranges: Sequence[Row],
    folder: Path,
    path: str,
    check_cancelled: Callable[[], None],
) -> File:
    """The file has its name only once the disk has given back what the database held."""
    import pyarrow.parquet as pq  # slow to import

    checksums: list[Checksum] = []

    def batches() -> Generator[pa.RecordBatch]:
        for span in map(rows.within, ranges):
            # One long transaction would keep the database from checkpointing all the while.
            with session.transaction(read_only=True):
                checksums.append(span.checksum(session))
                yield from span.batches(session)

    target = folder / path
    atomic.make_folder(target.parent)
    with atomic.replacing(target) as draft:
        with ExitStack() as stack:
            sink, writer = stack.enter_context(draft.open("wb")), None
            for group in rebatched(
                stack.enter_context(closing(batches())), GROUP_ROWS, GROUP_BYTES
            ):
                check_cancelled()
                writer = writer or stack.enter_context(
                    pq.ParquetWriter(sink, group.schema, compression="zstd")
                )
                writer.write_table(group)
        if writer is None:
            raise ArchiveError(f"the {rows.table.kind} events were given to another run; try again")
        atomic.flush(draft)
        expected = total(checksums)
        if total(_checksums(session, rows.table, draft, check_cancelled)) != expected:
            raise ArchiveError(f"{target} does not read back as it was written")
        digest = atomic.digest_of(draft)
    return File(rows.table.name, path, expected[0], target.stat().st_size, digest)


def read(path: Path, rows: int, size: int) -> Iterator[pa.Table]:
    import pyarrow.parquet as pq

    with path.open("rb") as source:
        file = pq.ParquetFile(source, pre_buffer=False)
        for group in range(file.num_row_groups):
            yield from rebatched(
                file.iter_batches(BATCH_ROWS, [group], use_threads=False), rows, size
            )


def _checksums(
    session: Session, table: Table, path: Path, check_cancelled: Callable[[], None]
) -> Iterator[Checksum]:
    for group in read(path, GROUP_ROWS, GROUP_BYTES):
        check_cancelled()
        yield Rows.from_arrow(table, group).checksum(session)
