"""Run by .ci/try-installs, against the environments that --installed names."""

import subprocess

from tests.support.events import connection
from tests.support.processes import ROOT, eventually


def test_the_package_holds_the_committed_files_under_one_name(installed):
    [record] = installed.glob("lib/*/site-packages/runwatch-*.dist-info/RECORD")
    paths = (line.partition(",")[0] for line in record.read_text().splitlines())
    held = {path for path in paths if ".dist-info/" not in path and not path.startswith("..")}
    shipped = ["app.py", "consumers", "queries", "runwatch", ".streamlit"]
    tracked = subprocess.check_output(["git", "ls-files", *shipped], cwd=ROOT, text=True).split()
    real = (path for path in tracked if not (ROOT / path).is_symlink())
    expected = {f"runwatch/{path.removeprefix('runwatch/')}" for path in real}
    client = subprocess.check_output(["git", "ls-files"], cwd=ROOT / "runwatch/client", text=True)
    assert held == expected | {f"runwatch/client/{path}" for path in client.split()}


def test_the_sensor_sends_without_the_client_being_installed(installed, tmp_path):
    command = [installed / "bin/runwatch", "sensor", "--sign-off", "--spool", tmp_path]
    assert b'"last":true' in subprocess.check_output(command, cwd=tmp_path, env={})


def test_it_serves_from_any_folder_with_its_theme_and_sql(installed, serve, cluster, page):
    topic = cluster.new_topic()
    cluster.send(topic, [connection(host="paste.example")], codec="zstd")
    server = serve(
        *cluster.flags(), "--topic", topic, command=(installed / "bin/runwatch", "serve")
    )
    eventually(lambda: server.rows("SELECT destination FROM destinations") == [("paste.example",)])
    page.goto(server.link)
    page.wait_for_selector("[data-part=destinations] >> text=paste.example")
    colour = page.evaluate("getComputedStyle(document.querySelector('.stApp')).backgroundColor")
    assert colour == "rgb(15, 19, 24)"
