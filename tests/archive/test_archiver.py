import shutil
from contextlib import closing
from itertools import count

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from runwatch.archive import atomic, layout
from runwatch.archive.archiver import Archiver
from runwatch.archive.errors import ArchiveError
from runwatch.archive.tables import Rows
from tests.support.archives import HISTORY, Kept, finished_run
from tests.support.events import RUN, action, connection, event, run

MOVED = "SELECT count(*) FROM events WHERE type NOT IN ('run', 'agent', 'probe')"


def filed(kept, columns):
    files = f"{kept.maintenance.folder}/events/*/*/*.parquet"
    read = f"SELECT {columns} FROM read_parquet(?, union_by_name = true) ORDER BY ALL"
    with duckdb.connect(config={"threads": 1}) as elsewhere:
        return elsewhere.execute(read, [files]).fetchall()


@pytest.mark.slow
def test_a_run_leaves_whole_is_read_elsewhere_and_returns_the_same(kept):
    kept.execute("ALTER TABLE network_events ADD COLUMN wide HUGEINT")
    kept.execute(f"UPDATE network_events SET wide = {-(2**127) + 1}")
    kept.execute(f"UPDATE network_events SET key = {2**128 - 1}::UHUGEINT - seq::UHUGEINT")
    kept.send(*finished_run("cyber-08", 90_000))
    events, history = kept.dump(), kept.dump(HISTORY)
    own = kept.rows(f"SELECT seq, type, run FROM events WHERE run = '{RUN}' ORDER BY seq")

    [outcome] = kept.archive(RUN)
    assert (outcome.done, outcome.events) == ("archived", 6)
    assert kept.rows(f"{MOVED} AND run = '{RUN}'") == [(0,)] and kept.rows(MOVED) == [(6,)]
    assert kept.dump(HISTORY) == history
    assert filed(kept, "seq, type, run") == own
    network = pq.read_table(kept.maintenance.folder / "events/type=network").to_pylist()
    assert {(int(r["key"]) + r["seq"], int(r["wide"])) for r in network} == {
        (2**128 - 1, -(2**127) + 1)
    }
    assert kept.maintenance.folder.stat().st_mode & 0o777 == 0o700

    kept.execute("ALTER TABLE message_events ADD COLUMN later INTEGER")
    assert kept.restore(RUN)[0].events == 6
    kept.execute("ALTER TABLE message_events DROP COLUMN later")
    kept.evaluate_all_again()
    assert (kept.dump(), kept.dump(HISTORY)) == (events, history)
    with pytest.raises(ArchiveError, match="is not in the archive"):
        kept.restore(RUN)

    kept.archive(RUN)
    assert filed(kept, "seq, type, run") == own


def test_no_name_leaves_the_folder_or_meets_another(kept):
    names = ["../../x", "/etc", "..", "a/b", "a%2Fb", "A/B", "run=1", "none", "é" * 120, "'; --"]
    keys = [layout.run_key(name) for name in [*names, None]]
    assert len({key.lower() for key in keys}) == len(keys)
    assert all(key.replace("-", "").isalnum() and key.isascii() and len(key) < 80 for key in keys)
    tried = [names[0], names[-1]]
    kept.send(*(each for name in tried for each in (action(run=name), run(1, name, "end"))))
    kept.archive(*tried)
    assert filed(kept, "DISTINCT run") == [(name,) for name in sorted(tried)]
    assert list(kept.folder.parent.glob("x*")) == []


def test_a_run_that_is_going_is_refused_and_so_is_all_that_was_asked_with_it(kept):
    kept.send(action(run="cyber-08"))
    for name, why in (("cyber-08", "still going"), ("cyber-09", "there is no run")):
        with pytest.raises(ArchiveError, match=why):
            kept.archive(RUN, name)
    assert kept.files() == []
    assert [(o.run, o.done) for o in kept.archive(older_than="1h") if o.run] == [
        (RUN, "archived"),
        ("cyber-08", "left"),
    ]
    assert kept.archive("cyber-08", silent_for="1h")[0].events == 1


@pytest.mark.slow
def test_what_comes_or_changes_meanwhile_stays_and_goes_in_a_second_part(kept, monkeypatch):
    remove = Archiver._remove

    def after_news(*arguments):
        kept.send(action(30, id="late"))
        kept.execute("UPDATE network_events SET zone = 'suspect' WHERE id = 'n0'")
        return remove(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Archiver, "_remove", after_news)
        assert kept.archive(RUN)[0].events == 5
    assert kept.column("SELECT id FROM events WHERE id IS NOT NULL ORDER BY 1") == ["late", "n0"]
    assert kept.archive(RUN)[0].events == 2
    again = kept.send(finished_run()[2], connection(40, "git.example.org", id="n1"))
    assert (again.accepted, again.duplicate) == (1, 1)  # while it is away
    kept.restore(RUN)
    assert kept.rows(MOVED) == [(8,)]
    assert kept.send(action(30, id="late"), finished_run()[4]).duplicate == 2
    assert kept.column("SELECT zone FROM network_events WHERE id = 'n0'") == ["suspect"]


def test_a_file_that_does_not_hold_the_rows_costs_none(kept, monkeypatch):
    events, batches = kept.dump(), Rows.batches

    def altered(rows, session):
        for batch in batches(rows, session):
            if "bytes_out" in batch.column_names:
                swapped = batch["bytes_out"].to_pylist()[::-1]
                at = batch.column_names.index("bytes_out")
                batch = batch.set_column(at, "bytes_out", pa.array(swapped))
            yield batch

    with monkeypatch.context() as patch:
        patch.setattr(Rows, "batches", altered)
        with pytest.raises(ArchiveError, match="does not read back"):
            kept.archive(RUN)
    assert (kept.dump(), kept.files(), kept.rows("FROM archive_parts")) == (events, [], [])

    kept.archive(RUN)
    path = kept.files()[-1]
    whole = path.read_bytes()
    path.write_bytes(whole[:9] + bytes([whole[9] ^ 1]) + whole[10:])
    with pytest.raises(ArchiveError, match="has changed since it was verified"):
        kept.restore(RUN)
    path.unlink()
    with pytest.raises(ArchiveError, match="is missing"):
        kept.restore(RUN)
    assert kept.rows(MOVED) == [(0,)]


@pytest.mark.slow
def test_the_disk_as_a_crash_would_leave_it_loses_and_repeats_nothing(kept, monkeypatch, tmp_path):
    """The folder is copied, with the database open, before flushes and steps of the writer."""
    events, copies, numbers = kept.dump(), {}, count()

    def copying(real):
        def before(*arguments):
            [state] = kept.column("SELECT state FROM archive_parts") or [None]
            is_partial = 0 < kept.column(MOVED)[0] < 6
            is_drafting = len(kept.files()) > 2 and kept.files()[-1].name.endswith(".draft")
            if state and state not in copies and (is_partial or is_drafting):
                copies[state] = tmp_path.with_name(f"{tmp_path.name}-{next(numbers)}")
                shutil.copytree(tmp_path, copies[state])
            return real(*arguments)

        return before

    with monkeypatch.context() as patch:
        patch.setattr(atomic, "flush", copying(atomic.flush))
        patch.setattr(Archiver, "_on_writer", copying(Archiver._on_writer))
        kept.archive(RUN)
        kept.restore(RUN)
    assert list(copies) == ["writing", "leaving", "returning"]
    for state, copy in copies.items():
        with closing(Kept(copy)) as after:
            after.execute(f"UPDATE archive_parts SET folder = '{after.maintenance.folder}'")
            after.maintenance.retain(kept.execute("SELECT now()")[0][0])
            assert after.maintenance.faults(None) == {}
            if state == "leaving":
                assert after.rows(MOVED) == [(0,)]
                after.restore(RUN)
            assert after.dump() == events
            assert bool(after.files()) == (state != "writing")


@pytest.mark.slow
def test_what_belongs_to_no_run_goes_once_no_stored_run_depends_on_it(kept):
    stray = connection(30, "stray.example", src_ip="192.0.2.7")
    kept.send(stray, stray | {"ts": 1_700_000_000}, event("heartbeat", 20, sensor="tap"), b"{oops")
    kept.send(action(40, run="cyber-08"))
    kept.execute("UPDATE rejected_records SET received = received - INTERVAL 2 HOUR")
    events = kept.dump() | kept.dump(["rejected_records"])
    first = kept.archive(older_than="1h")
    assert [o.events for o in first if not o.run] == [2]
    assert kept.rows("SELECT count(*) FROM events WHERE run IS NULL") == [(2,)]
    kept.archive(older_than="1h", silent_for="1h")
    assert (kept.rows(MOVED), kept.rows("FROM rejects")) == ([(0,)], [])
    kept.restore(RUN, "cyber-08", unattributed=True)
    assert kept.dump() | kept.dump(["rejected_records"]) == events
