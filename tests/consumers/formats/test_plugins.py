"""Formats are found in their folder, and in other packages through an entry point."""

import json
import sys

import pytest

from runwatch.consumers import lines
from runwatch.consumers.formats.support.registry import all_formats
from runwatch.policy import formats
from runwatch.policy.loader import PolicyError, parse_policy
from runwatch.policy.model import SourceSettings
from tests.support.commands import runwatch_here
from tests.support.events import START, action
from tests.support.logs import squid

PLUGIN = """
from runwatch.consumers.formats import Format

def read_line(line, context):
    if not line.startswith("GATE "):
        return None
    print("a stray debugging line", flush=True)
    _, ts, host = line.split()[:3]
    event = {"type": "network", "ts": ts, "host": host}
    if host == "crash":
        raise RuntimeError("oops")
    return event if host == "bare" else [event]

FORMAT = Format("gate", "Gate", read_line=read_line)
"""
LINE = f"GATE {START} paste.example"


@pytest.fixture
def install(tmp_path, monkeypatch):
    def forget():
        formats.plugin_formats.cache_clear()
        all_formats.cache_clear()
        sys.modules.pop("gate_format", None)

    def install(source=PLUGIN, name="gate"):
        (info := tmp_path / "site" / "gate_logs-1.0.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: gate-logs\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[runwatch.formats]\n{name} = gate_format:FORMAT\n")
        (info.parent / "gate_format.py").write_text(source)
        monkeypatch.syspath_prepend(info.parent)
        forget()

    yield install
    forget()


def test_a_plugin_is_detected_and_can_be_named_in_the_policy(install, decoded, tmp_path):
    policy = b'[[source]]\nname = "http"\nformat = "gate"'
    with pytest.raises(PolicyError, match=r"source\[0\].format: 'gate' is not one of auto, atif"):
        parse_policy(policy, tmp_path / "a")
    install()
    assert parse_policy(policy, tmp_path / "a").sources[0].format == "gate"
    assert decoded(LINE, squid()).formats == {"gate": 1, "squid": 1}
    assert decoded(LINE, squid(), format="gate").formats == {"gate": 1}


def test_the_import_process_has_the_plugin(install, decoded, monkeypatch):
    install()
    monkeypatch.setattr(lines, "CHUNKS_IN_THREAD", 0)
    assert [event.reported_host for event in decoded(LINE).events] == ["paste.example"]


def test_the_kafka_process_has_the_plugin(install, live, cluster):
    install()
    cluster.send(topic := cluster.new_topic(), [LINE.encode()])
    live.start(SourceSettings(name="k", kafka=cluster.address, topics=(topic,))).until_stored(1)
    assert live.rows("SELECT format, host FROM network") == [("gate", "paste.example")]


def test_a_bug_in_a_reader_rejects_only_that_record(install, decoded):
    install()
    got = decoded(f"GATE {START} crash", f"GATE {START} bare", LINE)
    label = "Gate: the format plug-in 'gate' of the package gate-logs"
    assert [reject.reason for reject in got.rejects] == [
        f"{label} failed (RuntimeError: oops)",
        f"{label} must return None, or a list of dicts and Skipped",
    ]
    assert len(got.events) == 1


@pytest.mark.parametrize(
    ("source", "name", "says"),
    [
        ("import not_installed", "gate", "No module named 'not_installed'"),
        ("FORMAT = 7", "gate", "gate_format:FORMAT must be a Format with the name 'gate'"),
        (PLUGIN, "door", "must be a Format with the name 'door'"),
        (PLUGIN, "zeek", "uses a name that is taken"),
    ],
    ids=["import error", "no format", "other name", "taken name"],
)
def test_a_broken_plugin_is_named(install, tmp_path, source, name, says):
    install(source, name)
    done = runwatch_here("check", cwd=tmp_path)
    assert done.returncode != 0
    assert f"the format plug-in '{name}' of the package gate-logs" in done.stderr
    assert says in done.stderr


def test_a_monitor_does_not_start_with_a_broken_plugin(install, live):
    install("import not_installed")
    with pytest.raises(PolicyError, match="plug-in 'gate'"):
        live.start()


def test_the_lowest_priority_is_tried_first(install, decoded):
    greedy = f"""
from runwatch.consumers.formats import Format
FORMAT = Format("gate", "Gate", read_line=lambda *_: [{json.dumps(action())}], priority=35)
"""
    install(greedy)
    assert decoded(squid()).formats == {"gate": 1}
    assert list(all_formats()).index("hubble") < list(all_formats()).index("gate")
