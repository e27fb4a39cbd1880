from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from msgspec.structs import replace

from runwatch.archive import backup, disk
from runwatch.archive.errors import ArchiveError
from runwatch.archive.tables import tables_of
from runwatch.policy.loader import PolicyError, parse_policy
from runwatch.policy.retention import RetentionSettings
from runwatch.store.database import Database
from runwatch.store.readonly import ask
from tests.support.archives import finished_run
from tests.support.events import RUN, START, action

GB = 10**9
AWAY = "SELECT run FROM archives WHERE state = 'archived' ORDER BY run"


def settings(text):
    return parse_policy(f"[retention]\n{text}".encode(), Path("runwatch.toml")).retention


def retain(kept, text, **later):
    kept.monitor.policy = replace(kept.monitor.policy, retention=settings(text))
    kept.maintenance.retain(datetime.now(UTC) + timedelta(**later))
    return kept.column(AWAY)


@pytest.mark.slow
def test_retention_by_age_spares_what_is_young_going_or_just_back(kept):
    young = int(datetime.now(UTC).timestamp()) - START - 3_600
    kept.send(*finished_run("cyber-young", young), action(run="cyber-going"))
    policy = 'older_than = "30d"\nfolder = "cold"'
    assert retain(kept, policy) == []  # it has only just arrived
    assert retain(kept, policy, hours=1) == [RUN]
    assert kept.files()[0].is_relative_to(kept.folder / "cold")
    kept.restore(RUN)
    assert retain(kept, f'{policy}\nsilent_for = "2d"', days=6) == ["cyber-going"]
    assert retain(kept, policy, days=8) == [RUN, "cyber-going"]


@pytest.mark.slow
def test_retention_by_size_takes_the_oldest_and_says_when_it_can_do_no_more(kept):
    kept.send(*finished_run("cyber-08", 90_000))
    kept.execute("CHECKPOINT")
    used = disk.space_of(kept.database).used
    assert retain(kept, f'max_size = "{used}B"', hours=1) == []
    assert retain(kept, f'max_size = "{used - 1}B"', hours=1) == [RUN]
    assert kept.maintenance.faults(None) == {}
    assert retain(kept, 'max_size = "1kB"', hours=1) == [RUN, "cyber-08"]
    assert "no run can be archived" in kept.maintenance.faults(None)["retention"][0]


def test_an_archive_that_cannot_be_written_is_a_fault_and_costs_nothing(kept):
    events = kept.dump()
    assert retain(kept, 'older_than = "1d"\nfolder = "runwatch.toml/cold"', hours=1) == []
    assert "runwatch.toml" in kept.maintenance.faults(None)["retention"][1]
    assert kept.dump() == events


def test_sizes_are_read_or_refused():
    read = settings('max_size = "1.5 GB"\nmin_free = "2MiB"')
    assert (read.max_bytes, read.min_free_bytes) == (1_500_000_000, 2 * 2**20)
    with pytest.raises(PolicyError, match="max_size: 'big' is not a size"):
        settings('max_size = "big"')


@pytest.mark.parametrize(
    ("free_at", "reusable", "warning"),
    [
        (lambda minute: 31 * GB - minute * GB // 60, 0, "the disk will be full in about 30 h"),
        (lambda minute: 31 * GB - minute * GB // 60, 40 * GB, None),
        (lambda minute: 90 * GB - minute * GB // 60, 0, None),
        (lambda minute: 30 * GB - (minute > 52) * 20 * GB, 0, None),  # one large file
        (lambda minute: GB // 2, 0, "the disk is nearly full"),
    ],
)
def test_the_disk_is_warned_of_by_the_time_that_is_left(free_at, reusable, warning):
    forecast, start = disk.Forecast(Path("/data")), datetime(2026, 1, 1, tzinfo=UTC)
    for minute in range(60):
        space = disk.Space(GB, reusable, free_at(minute))
        forecast.add(start + timedelta(minutes=minute), space, RetentionSettings())
    assert (forecast.fault and forecast.fault[0]) == warning


@pytest.mark.slow
def test_a_backup_is_one_moment_of_every_table(kept, monkeypatch, tmp_path):
    kept.execute("INSERT INTO outbox (alert) VALUES (1), (2)")
    kept.execute("INSERT INTO chart_libraries VALUES ('d', '\\x00\\xFF')")
    with kept.database.reading() as session:
        before = kept.dump(list(tables_of(session)))
    sent = []

    def meanwhile():
        sent[:] = sent or [kept.send(action(30))]

    made = backup.back_up(kept.database, path := tmp_path / "copy.duckdb", meanwhile)
    assert (made.events, sent[0].accepted, path.stat().st_mode & 0o777) == (9, 1, 0o600)
    with closing(Database(path, threads=1)) as copy:
        for table, rows in before.items():
            assert list(map(tuple, ask(copy, f"FROM {table} ORDER BY ALL").rows)) == rows
        assert copy.session().connection.execute("SELECT nextval('outbox_ids')").fetchone()[0] > 2

    whole = path.read_bytes()
    monkeypatch.setattr(backup, "_copy", lambda *_: None)
    with pytest.raises(ArchiveError, match="does not read back"):
        backup.back_up(kept.database, path)
    with pytest.raises(ArchiveError, match="did not arrive"):
        backup.receive(path, made, lambda keep: keep(whole[:-1]))
    assert path.read_bytes() == whole and list(tmp_path.glob(".*")) == []
