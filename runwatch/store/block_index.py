"""An in-memory index from a hash to blocks of rows, so that a lookup need not scan the table.

DuckDB's own indexes never leave memory, and take several times as much of it. This one takes eight
bytes a row: 40 bits of a hash, and 24 that name a block of sequence numbers. It is never stored.
It may point to a block that lacks the value, and never misses one that has it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]

BLOCK_BITS = 14
# Sorting more than this at once would be a pause in intake.
LARGEST_RUN = 2_000_000
# Reading this many blocks for nothing costs less than another query.
SHORTEST_GAP = 32

_BLOCK = np.uint64(2**24 - 1)


class SeqRange(NamedTuple):
    """Sequence numbers, both ends included."""

    first: int
    last: int


class BlockIndex:
    """`read` gives the `hash` and `seq` of the stored rows in a range. It is called on first use.

    A transaction that fails need not be undone here, since a wrong pointer does no harm.
    """

    def __init__(self, read: Callable[[SeqRange], pa.Table]) -> None:
        self._read = read
        self._runs: list[Hashes] | None = None  # each is sorted

    def find(self, hashes: pa.ChunkedArray, upto: int) -> list[SeqRange]:
        """Where stored rows with these hashes may be. `upto` is the last stored sequence number."""
        wanted = np.sort(hashes.drop_null().to_numpy() & ~_BLOCK)
        wanted = wanted[np.diff(wanted, prepend=~wanted[:1]) != 0]
        found = [_blocks(run, wanted) for run in self._loaded(upto)]
        blocks = np.unique(np.concatenate(found)) if found else ()
        if not len(blocks):
            return []
        groups = np.split(blocks, np.flatnonzero(np.diff(blocks) > SHORTEST_GAP) + 1)
        return [
            SeqRange(
                int(group[0]) << BLOCK_BITS, min(upto, ((int(group[-1]) + 1) << BLOCK_BITS) - 1)
            )
            for group in groups
        ]

    def add(self, rows: pa.Table) -> None:
        """The `hash` and `seq` of rows that are being stored."""
        if (runs := self._runs) is None or not rows:
            return
        blocks = rows["seq"].to_numpy().astype(np.uint64) >> np.uint64(BLOCK_BITS)
        run = np.sort(rows["hash"].to_numpy() & ~_BLOCK | blocks)
        while runs and len(runs[-1]) <= min(4 * len(run), LARGEST_RUN - len(run)):
            run = np.sort(np.concatenate((runs.pop(), run)), kind="stable")
        runs.append(run)

    def _loaded(self, upto: int) -> list[Hashes]:
        if self._runs is None:
            self._runs = []
            try:
                for first in range(0, upto + 1, LARGEST_RUN):
                    self.add(self._read(SeqRange(first, min(upto, first + LARGEST_RUN - 1))))
            except BaseException:
                self._runs = None
                raise
        return self._runs


def _blocks(run: Hashes, wanted: Hashes) -> NDArray[np.int64]:
    starts = run.searchsorted(wanted)
    hits = run.take(starts, mode="clip") & ~_BLOCK == wanted
    starts = starts[hits]
    counts = run.searchsorted(wanted[hits] | _BLOCK, "right") - starts
    places = np.repeat(starts - counts.cumsum() + counts, counts) + np.arange(counts.sum())
    return np.asarray(run[places] & _BLOCK, np.int64)
