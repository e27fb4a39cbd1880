import shutil

import pytest

from runwatch.policy.model import SourceSettings
from tests.support.events import action
from tests.support.processes import eventually, lines, runwatch


def numbered(start, stop):
    return lines(action(input=str(number)) for number in range(start, stop))


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "app.log"
    path.write_bytes(numbered(0, 5))
    return path


def follow(live, pattern="*.log"):
    return live.start(SourceSettings(name="logs", path=str(live.folder / pattern)))


def assert_whole(live, count):
    live.until_stored(count)
    assert sorted(map(int, live.column("SELECT input FROM actions"))) == list(range(count))
    assert (live.status()["rejects"], live.status()["gaps"]) == (0, [])


def test_files_that_appear_later_are_followed(live):
    follow(live, "**/*.log")
    eventually(lambda: live.source()["state"] == "missing")
    (live.folder / "deep").mkdir()
    append(live.folder / "deep" / "a.log", numbered(0, 2))
    append(live.folder / "b.log", numbered(2, 4))
    assert_whole(live, 4)


def test_a_half_written_line_waits_for_its_other_half_even_over_a_restart(live, log):
    line = numbered(5, 6)
    append(log, line[:30])
    follow(live).until_stored(5)
    live.close()
    follow(live)
    append(log, line[30:])
    assert_whole(live, 6)
    assert live.source()["duplicate"] == 0


@pytest.mark.parametrize("pattern", ["*.log", "app.log*"])
@pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])
@pytest.mark.parametrize("rotate", [shutil.move, shutil.copy], ids=["rename", "copytruncate"])
def test_rotation_loses_and_doubles_nothing(live, log, rotate, running, pattern):
    follow(live, pattern).until_stored(5)
    if not running:
        live.close()
    append(log, numbered(5, 8))
    rotate(log, log.with_suffix(".log.1"))
    log.write_bytes(numbered(8, 20))
    if not running:
        follow(live, pattern)
    assert_whole(live, 20)


def test_a_writer_that_keeps_its_rotated_file_is_still_read(live, log):
    follow(live).until_stored(5)
    with log.open("ab", buffering=0) as old:
        log.rename(log.with_suffix(".old"))
        log.write_bytes(numbered(5, 6))
        live.until_stored(6)
        old.write(numbered(6, 7))
    assert_whole(live, 7)


@pytest.mark.parametrize("count", [7, 10, 30], ids=["shorter", "as long", "longer"])
def test_a_truncated_file_is_read_from_its_start(live, log, count):
    follow(live).until_stored(5)
    log.write_bytes(numbered(5, count))
    assert_whole(live, count)


def test_a_file_that_vanished_while_stopped_is_a_gap(live, log):
    follow(live).until_stored(5)
    live.close()
    log.unlink()
    follow(live)
    [gap] = eventually(lambda: live.status()["gaps"])
    assert (gap["stream"], gap["size"]) == (str(log), None)


@pytest.mark.slow
def test_a_pattern_that_matches_the_database_leaves_it_alone(live, log):
    follow(live, "[al]*")
    assert_whole(live, 5)
    second = runwatch("serve", "--db", live.database.path, "--port", 0, cwd=live.folder)
    assert "is in use by process" in second.stderr


def test_watch_skips_other_traffic_with_a_named_reason(timeline):
    def traffic(**fields):
        return {"type": "network", "ts": 1_785_000_000, "host": "a.example", **fields}

    receipt = timeline.send(
        traffic(src_ip="10.20.0.1"),
        traffic(src_ip="10.99.0.1", labels={"namespace": "evals"}),
        traffic(src_ip="10.99.0.1", labels={"namespace": "web"}),
        action(),
        watch=("10.20.0.0/16", "namespace:evals"),
    )
    assert (receipt.accepted, receipt.skipped) == (3, 1)
