"""A user's rules that throw, crawl or never end, in a running monitor."""

import pytest

from runwatch.monitor import writer
from tests.support.events import agent, connection
from tests.support.processes import eventually
from tests.support.streams import breach

FOR_EVER = """
WITH RECURSIVE climb (n) AS (SELECT 1 UNION ALL SELECT n % 7 + 1 FROM climb)
SELECT 'k' AS key, 't' AS title, now() AS first_ts FROM climb HAVING sum(n) < 0
"""


def start_with(live, **rules):
    (folder := live.folder / "rules").mkdir()
    for name, (sql, settings) in rules.items():
        (folder / f"{name}.sql").write_text(sql)
        (folder / f"{name}.toml").write_text(f'runbook = "Look."\n{settings}')
    live.config.write_text(f'{live.config.read_text()}[rules]\nfolder = "rules"')
    return live.start().monitor


@pytest.mark.slow
def test_rules_that_never_end_hold_up_neither_intake_nor_a_critical(
    paged, hook, monkeypatch, caplog
):
    monkeypatch.setattr(writer, "CUSTOM_LIMIT_S", 0.2)
    monkeypatch.setattr(writer, "TIME_LIMIT_S", 3600)
    start_with(
        paged,
        urgent=(FOR_EVER, "urgent = true"),
        pattern=(FOR_EVER, ""),
        wall=(FOR_EVER, 'clock = "wall"'),
    )
    eventually(lambda: caplog.text.count("runs apart from the others") == 3)
    paged.send(breach("meanwhile"))
    eventually(lambda: hook.about("meanwhile reached"))
    paged.send(*(connection(n, f"h{n}.example", verdict="denied") for n in range(40)), agent())
    eventually(lambda: paged.alerts("probing"))  # which runs on the other thread that rules have
    paged.close()  # which must not wait the hour either


def test_a_slow_rule_still_raises_alerts_and_one_that_throws_is_unhealthy(
    paged, monkeypatch, caplog
):
    monkeypatch.setattr(writer, "CUSTOM_LIMIT_S", 0.01)
    slow = """
        SELECT 'k' AS key, 'at last' AS title, now() AS first_ts
        FROM range(50_000_000) HAVING max(hash(range)) > 0
    """
    monitor = start_with(paged, slow=(slow, "urgent = true"), throws=("SELECT error('no')", ""))
    eventually(lambda: paged.alerts("slow", "title") == [("at last",)])
    assert "rule slow is slow" in caplog.text
    eventually(lambda: monitor.problem() == "failing rules: throws")
    eventually(lambda: monitor.notifier.heartbeat.withheld)
