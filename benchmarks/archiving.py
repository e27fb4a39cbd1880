"""How fast a run is archived, restored and backed up, and how long intake waits meanwhile.

    python -m benchmarks.archiving [EVENTS]

Two runs' synthetic connections alternate in one table, and one of the runs is moved.
"""

import resource
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from runwatch import words
from runwatch.archive import backup, disk
from runwatch.archive.archiver import Archiver
from runwatch.archive.selection import ArchiveRequest, RestoreRequest
from runwatch.monitor.monitor import Monitor
from runwatch.policy.file import PolicyFile
from runwatch.store.database import Database

FILL = """
INSERT INTO network_events BY NAME
SELECT
    range + 1 AS seq, to_timestamp(1785000000 + range / 100) AS ts, ts AS received, ts AS opened,
    'bench' AS source, 'tap' AS sensor, 'run-' || range % 2 AS run, run AS reported_run,
    'a-' || range % 997 AS agent, md5_number(range::VARCHAR) AS key, 'conn' AS kind,
    'allowed' AS verdict, 'mirror' AS host, host AS destination, 'inside' AS zone,
    '10.20.0.' || range % 250 AS src_ip, hash(range) % 50000 AS bytes_out, seq AS connection
FROM range($rows)
"""


def timed(name: str, monitor: Monitor, work: Callable[[], object]) -> None:
    """Meanwhile, one event after another is sent, and waited for."""
    waits, done = [], threading.Event()

    def send() -> None:
        while not done.is_set():
            decoder, began = monitor.decoder("http"), time.monotonic()
            batch = decoder.new_batch(awaited=True)
            line = f'{{"type":"action","ts":{time.time()},"run":"live","tool":"bash"}}'
            decoder.add(batch, line.encode(), None, "")
            monitor.inbox.put(batch)
            batch.stored.result()
            waits.append(time.monotonic() - began)

    (sender := threading.Thread(target=send)).start()
    began = time.monotonic()
    try:
        work()
    finally:
        took = time.monotonic() - began
        done.set()
        sender.join()
    space, waits = disk.space_of(monitor.database), sorted(waits)
    print(
        f"{name}: {took:.1f} s; an event waited {waits[len(waits) // 2]:.2f} s (median), "
        f"{waits[-1]:.2f} s at worst; {words.size(space.used)} used, "
        f"{words.size(space.reusable)} reusable; "
        f"peak memory {words.size(1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)}",
        flush=True,
    )


def main(events: int, folder: Path) -> None:
    (folder / "runwatch.toml").touch()
    with closing(Database(folder / "bench.duckdb")) as database:
        execute = database.session().connection.execute
        execute(FILL, {"rows": 2 * events})
        execute("INSERT INTO changes (seq) VALUES (?)", [2 * events])
        execute("CHECKPOINT")
        monitor = Monitor(database, PolicyFile(folder / "runwatch.toml"))
        monitor.writer.evaluate_background()
        monitor.start()
        archiver, now = Archiver(monitor, folder / "archive"), datetime.now(UTC)
        try:
            timed("idle", monitor, lambda: time.sleep(5))
            asked = ArchiveRequest(["run-0"], silent_for="1s")
            timed("archive", monitor, lambda: print(*archiver.archive(asked, now)))
            timed("checkpoint", monitor, archiver.free_space)
            timed(
                "restore", monitor, lambda: print(*archiver.restore(RestoreRequest(["run-0"]), now))
            )
            timed("backup", monitor, lambda: print(backup.back_up(database, folder / "copy")))
        finally:
            monitor.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000, Path(scratch))
