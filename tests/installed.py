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
    shared = (ROOT / "runwatch/kafka_connection").glob("*.py")
    shared = {f"runwatch/kafka_connection/{path.name}" for path in shared}
    assert held == {*expected, *shared, "runwatch/probe.py"}
    probe = record.parent.parent / "runwatch/probe.py"
    assert probe.read_bytes() == (ROOT / "client/runwatch_client/probe.py").read_bytes()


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
