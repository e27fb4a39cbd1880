import itertools

import pytest
from runwatch.demo.script import OPENS_AT, script

from runwatch.demo import player
from tests.support.events import START
from tests.support.processes import RUNWATCH, eventually


def test_a_seed_always_plays_the_same_run():
    first, again, other = (list(itertools.islice(script(seed), 2_000)) for seed in (1, 1, 2))
    assert first == again != other


def test_the_history_is_calm_and_trouble_begins_within_a_minute(timeline):
    timeline.use_policy(player.POLICY.read_text())
    cues = list(itertools.takewhile(lambda cue: cue.at < OPENS_AT + 60, script(7)))
    urgent = "SELECT rule, destination FROM alerts WHERE severity <> 'info' ORDER BY ALL"
    uploads = ("dropfiles.example", "paste.example", "quickbin.example")
    trouble = [("boundary-breach", "paste.example"), *(("outside-write", to) for to in uploads)]
    for is_history, expected in ((True, []), (False, trouble)):
        part = [cue for cue in cues if (cue.at < OPENS_AT) == is_history]
        receipt = timeline.send(
            *({**c.event, "ts": START + c.at, "sensor": c.sensor} for c in part)
        )
        assert receipt.accepted == len(part)
        assert timeline.rows(urgent) == expected
    hourly = timeline.column(
        "SELECT count(*) FROM actions GROUP BY hour(ts) HAVING count(*) > 3000"
    )
    assert max(hourly) > 1.5 * min(hourly)
    for place in timeline.column("SELECT DISTINCT host FROM network WHERE host IS NOT NULL"):
        assert place.endswith(".example")


@pytest.mark.parametrize("through_kafka", [False, True], ids=["files", "kafka"])
def test_the_demo_plays_through_the_real_intake(serve, request, tmp_path, through_kafka):
    flags = request.getfixturevalue("cluster").flags() if through_kafka else ()
    server = serve(*flags, command=(RUNWATCH, "demo"))
    eventually(
        lambda: server.rows("SELECT DISTINCT sensor FROM events WHERE type = 'heartbeat'"), 120
    )
    status = server.status()
    assert status["events"] > 50_000
    assert (status["rejects"], status["gaps"]) == (0, [])
    assert status["sources"][0]["kind"] == ("kafka" if through_kafka else "file")
    assert status["runs"][0]["run"].startswith("synthetic")
    [(run, agent)] = server.rows(
        "SELECT run, agent FROM agents WHERE state = 'running' ORDER BY started DESC LIMIT 1"
    )
    asked = {"decision": "stop", "run": run, "agent": agent, "by": "viewer", "reason": "a try"}
    assert server.request("POST", "/api/v1/decisions", json=asked).ok
    eventually(lambda: server.rows("FROM decisions WHERE confirmed IS NOT NULL"))
    assert server.stop() == 0
    assert not list(tmp_path.glob("*.duckdb"))
