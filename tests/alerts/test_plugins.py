"""Another package adds a rule through an entry point."""

import sys
from datetime import UTC, datetime

import pytest

from runwatch.alerts.rules import load_rules
from runwatch.alerts.triage import Triage
from runwatch.policy.loader import PolicyError
from tests.support.events import action, agent, connection

SQL = """
SELECT run AS key, run, 'drop.example' AS destination, 'an upload tool' AS title, ts AS first_ts
FROM actions WHERE tool = 'upload'"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(target):
        (package := tmp_path / "acme_rules").mkdir()
        (package / "__init__.py").touch()
        (package / "upload-tool.sql").write_text(SQL)
        (package / "upload-tool.toml").write_text('runbook = "Look."\ntags = ["write"]')
        (info := tmp_path / "acme_rules-1.dist-info").mkdir()
        (info / "METADATA").write_text("Name: acme-rules\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[runwatch.rules]\nacme = {target}\n")
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    sys.modules.pop("acme_rules", None)


@pytest.mark.slow
def test_its_rule_raises_alerts_and_its_tags_take_effect(timeline, install):
    install("acme_rules")
    timeline.engine.use_rules(load_rules())
    timeline.send(agent(), connection(1, "drop.example"))
    [(breach,)] = timeline.alerts("boundary-breach", "id")
    timeline.engine.handle(Triage("ack", breach, "night shift"), datetime.now(UTC))
    timeline.send(action(2, tool="upload"))
    assert timeline.alerts("upload-tool", "title") == [("an upload tool",)]
    [(state, reopened)] = timeline.alerts("boundary-breach", "state, reopened")
    assert (state, reopened.endswith("a first write to drop.example")) == ("open", True)


def test_a_broken_entry_point_is_named(install):
    install("acme_rulez")
    with pytest.raises(PolicyError, match=r"entry point acme must name a package.*acme_rulez"):
        load_rules()
