"""The commands, and what people are status of an archived run."""

import json
import subprocess
from contextlib import closing
from datetime import UTC, datetime

import pytest

from runwatch.archive.archiver import Archiver
from runwatch.archive.backup import back_up
from runwatch.archive.selection import ArchiveRequest
from runwatch.store.archived import restore_command
from tests.support.archives import Kept, finished_run
from tests.support.commands import runwatch_here
from tests.support.console import Console
from tests.support.events import POLICY, RUN
from tests.support.nights import report
from tests.support.processes import eventually


@pytest.mark.long
def test_the_commands_work_through_a_server_and_without_one(serve, tmp_path):
    def output(*arguments, status=0):
        done = runwatch_here(*arguments, cwd=tmp_path)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    (tmp_path / "runwatch.toml").write_text(f'{POLICY}[retention]\nmin_free = "900TB"\n')
    server = serve()
    server.post(*finished_run())
    [(alert,)] = server.rows("SELECT id FROM alerts WHERE rule = 'boundary-breach'")
    assert "6 events would move" in output("archive", "--older-than", "1d", "--dry-run")
    assert "uses only its own archive" in output("archive", RUN, "--folder", "there", status=2)
    refused = server.request("POST", "/api/v1/archive", json={"runs": [RUN], "folder": "there"})
    assert refused.status_code == 400 and not list(tmp_path.glob("*archive"))
    assert "there is no run cyber-09" in output("archive", "cyber-09", status=1)
    assert "6 events moved" in output("archive", RUN)
    assert f"To bring it back: runwatch restore {RUN}" in output("alert", alert)
    assert f"runwatch restore {RUN}" in output("check", "--run", RUN, "--allowlist", status=1)
    status = output("status", status=1)
    assert "9 events (6 of them archived)" in status and "ended, archived" in status
    assert f"{RUN}: 6 events, verified" in output("archive", "--verify")
    assert "there is no run cyber-7;" in output("restore", "cyber-7", status=1)
    assert "3 events" in output("backup", "copy.duckdb")
    assert (tmp_path / "copy.duckdb").stat().st_mode & 0o777 == 0o600
    assert "is there already" in output("backup", "copy.duckdb", status=1)
    assert "in use" in output("backup", "runwatch.duckdb", "--force", status=1)
    eventually(lambda: not list(tmp_path.glob("*.archive/.*")))
    eventually(lambda: server.rows("FROM alerts WHERE title = 'the disk is nearly full'"))
    server.kill()

    (tmp_path / "runwatch.duckdb.archive").rename(tmp_path / "moved")
    assert "is missing" in output("archive", "--verify", status=1)
    assert "6 events, verified" in output("archive", "--verify", "--folder", "moved")
    assert "6 events brought back" in output(
        "restore", RUN, "--db", "copy.duckdb", "--folder", "moved"
    )
    [part] = json.loads(output("archive", "--list", "--json", "--db", "copy.duckdb"))
    assert (part["run"], part["state"], part["events"]) == (RUN, "restored", 6)
    assert "name the runs, or give an age" in output("archive", status=2)
    assert "not a duration" in output("archive", "--older-than", "soon", status=2)


@pytest.mark.slow
def test_a_copy_of_the_database_changes_nothing_in_the_originals_archive(kept, tmp_path):
    kept.archive(RUN)
    files, drill = kept.files(), tmp_path / "drill"
    drill.mkdir()
    back_up(kept.database, drill / "runwatch.duckdb")
    with closing(Kept(drill)) as copy:
        assert copy.restore(RUN)[0].events == copy.archive(RUN)[0].events == 6
        assert len(copy.files()) == len(files)
    assert kept.files() == files


@pytest.mark.slow
def test_importing_what_is_archived_stores_nothing(tmp_path):
    def imported(events):
        text = "".join(f"{json.dumps(each)}\n" for each in events).encode()
        done = runwatch_here("import", "-", "--json", cwd=tmp_path, stdin=text)
        return json.loads(done.stdout)["accepted"]

    (tmp_path / "runwatch.toml").write_text(f'{POLICY}[retention]\nolder_than = "30d"\n')
    assert "runs are archived after 30d" in runwatch_here("check", cwd=tmp_path).stdout
    assert imported(finished_run()) == 9
    runwatch_here("archive", RUN, cwd=tmp_path)
    assert imported(finished_run()) == 0
    assert imported(finished_run("cyber-08", 90_000)) == 9


@pytest.mark.slow
def test_pages_and_handovers_say_that_a_run_is_archived(tmp_path, finished_file):
    (tmp_path / "live.duckdb").write_bytes(finished_file)
    with closing(Console(tmp_path)) as console:
        monitor, alert = console.monitor, console.alert("boundary-breach")
        console.store, console.database = monitor.writer.store, monitor.database
        pages = (
            f"/runs?run={RUN}", f"/agent?run={RUN}&agent=s-1", f"/alerts?alert={alert}",
            "/explore?window=ALL", "/destination?destination=drop.example&window=ALL",
        )  # fmt: skip
        assert "archived" not in console.open(pages[0]).text
        Archiver(monitor, tmp_path / "cold").archive(ArchiveRequest([RUN]), datetime.now(UTC))
        for page in pages:
            assert f"runwatch restore {RUN}" in console.open(page).text, page
        assert "No command of this agent" not in console.open(pages[2]).text
        assert "archived" in console.open("/runs").text
        assert f"runwatch restore {RUN}" in report(console).texts.page


@pytest.mark.parametrize("name", ["a b", "$(echo x)", "it's", "-x", "line\nbreak\u202e1"])
def test_the_command_that_is_shown_keeps_a_name_as_text(name):
    script = f'runwatch() {{ printf %s "${{@: -1}}"; }}; {restore_command(name)}'
    assert subprocess.run(["bash", "-c", script], capture_output=True).stdout.decode() == name
