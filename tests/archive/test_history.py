"""An archived run's alerts and totals outlast its events."""

from contextlib import closing
from datetime import UTC, datetime

import pytest

from runwatch.archive import retention
from tests.support.archives import HISTORY, Kept, finished_run
from tests.support.events import POLICY, RUN, action, agent, connection, event, lookup, run

WIDER = POLICY.replace('allow = ["git', 'allow = ["drop.example", "git')
BREACHES = "SELECT destination, count FROM alerts WHERE rule = 'boundary-breach' AND state = 'open'"


def test_judging_all_again_changes_nothing_of_an_archived_run_until_it_is_back(kept):
    kept.archive(RUN)
    history = kept.dump(HISTORY)
    assert len(history["alert_states"]) == 3
    expecting = '[[run.expect]]\nrule = "boundary-breach"\nreason = "a test"\nuntil = 2099-01-01\n'
    kept.evaluate_all_again(
        WIDER.replace('[[run]]\nmatch = "sealed', f'{expecting}[[run]]\nmatch = "sealed')
    )
    assert kept.dump(HISTORY) == history
    kept.close()
    kept.open()
    kept.settle()
    kept.restore(RUN)
    kept.evaluate_all_again()
    assert kept.alerts("outside-write", "destination") == [("drop.example",)]
    kept.evaluate_all_again(WIDER.replace("drop.example", 'drop.example", "b.example'))
    assert kept.rows(BREACHES) == []


def test_an_archived_run_still_raises_alerts_and_its_places_are_not_new(kept):
    kept.archive(RUN)
    first_seen = kept.rows("SELECT destination, first_seen FROM destinations ORDER BY 1")
    kept.send(
        connection(20, "drop.example"),
        connection(21, "paste.example"),
        event("finding", 22, run=RUN, title="odd tone"),
    )
    assert sorted(kept.rows(BREACHES)) == [("drop.example", 2), ("paste.example", 1)]
    assert kept.alerts("finding", "count") == [(2,)]
    assert (
        kept.rows("SELECT destination, first_seen FROM destinations ORDER BY 1")[:2] == first_seen
    )


@pytest.mark.slow
def test_alerts_that_rest_on_another_runs_events_or_on_no_runs_stay(tmp_path):
    other = {"run": "open-1", "agent": "b", "method": "GET", "path": "/a/b", "kind": "http"}
    tried = [{"ts": run(5)["ts"], "via": "tcp", "observed": "reachable", "dest_ip": "203.0.113.9"}]
    rules = ("outside-write", "convergence", "after-end")
    with closing(Kept(tmp_path, rules=rules)) as kept:
        kept.send(
            *finished_run(),
            agent(60, state="end"),
            connection(400, "after.example"),
            connection(30_000, "drop.example", src_ip="192.0.2.1", **other),
            connection(30, "drop.example", src_ip="10.20.0.99", **other | {"run": RUN}),
            connection(5, dest_ip="203.0.113.9", dest_port=443, sensor="tap"),
            event(
                "probe", 5, run=RUN, agent="s-1", target="203.0.113.9:443", expected="blocked",
                observed="reachable", tries=tried,
            ),
        )  # fmt: skip
        history = kept.dump(HISTORY)
        assert kept.column("SELECT DISTINCT rule FROM alerts ORDER BY 1") == sorted(rules)
        assert ("open-1",) in kept.rows("SELECT run FROM sightings WHERE rule = 'convergence'")
        assert kept.column("SELECT seen_by FROM probes") == [["tap"]]
        kept.archive(older_than="1h")
        assert kept.column("SELECT run FROM network_events") == ["open-1"]
        kept.evaluate_all_again(POLICY.replace("10.30.", "10.31."))
        assert kept.dump(HISTORY) == history


def test_old_answers_and_commits_go_and_a_restored_run_keeps_its_names(kept, monkeypatch):
    monkeypatch.setattr(retention, "RECENT_COMMITS", 1)
    kept.send(lookup(900_000, "b.example", "203.0.113.41", run="cyber-08"))
    for moment in range(900_001, 900_004):
        kept.send(action(moment, run="cyber-08"))
    whole = "SELECT max(seq), min(since), max(until) FROM changes"
    span, commits = kept.rows(whole), len(kept.rows("FROM changes"))
    kept.archive(RUN)
    retention.compact(kept.database, datetime.now(UTC))
    assert kept.rows(whole) == span and len(kept.rows("FROM changes")) < commits
    assert kept.column("SELECT name FROM dns_answers") == ["b.example"]
    kept.restore(RUN)
    kept.evaluate_all_again(POLICY.replace("10.30.", "10.31."))
    assert kept.column("SELECT host FROM network_events WHERE id = 'n0'") == ["drop.example"]


def test_a_review_of_late_traffic_keeps_an_archived_runs_first_seen(kept):
    kept.archive(RUN)
    first_seen = "SELECT first_seen FROM destinations WHERE destination = 'drop.example'"
    before = kept.rows(first_seen)
    kept.send(connection(30, "drop.example"), connection(31, dest_ip="203.0.113.40"))
    kept.send(lookup(29, "other.example", "203.0.113.40"))
    assert kept.rows(first_seen) == before
