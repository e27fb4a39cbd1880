"""Only an allowance, a late fact or a person closes a critical."""

import pytest

from tests.support.events import POLICY, RUN, agent, connection, lookup, run

pytestmark = pytest.mark.slow


TYPO = POLICY.replace('"cyber-*"', '"Cyber-*"')
CATCH_ALL = '[[run]]\nmatch = "*"\nboundary = "open"\n'
BREACH = [("critical", "paste.example")]


def breaches(timeline):
    return timeline.alerts("boundary-breach", "severity, destination")


def why_withdrawn(timeline):
    return timeline.column(
        "SELECT note FROM alert_log JOIN alerts ON alert = id "
        "WHERE change = 'withdrawn' AND rule = 'boundary-breach'"
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [(POLICY, TYPO), (POLICY, ""), (POLICY + CATCH_ALL, TYPO + CATCH_ALL)],
    ids=["mistyped", "emptied", "fallen through"],
)
def test_losing_its_entry_closes_nothing_and_mending_it_doubles_nothing(timeline, before, after):
    timeline.use_policy(before)
    timeline.send(agent(), connection(1, "paste.example"))
    timeline.use_policy(after)
    timeline.send(connection(2, "paste.example"))
    assert breaches(timeline) == BREACH
    timeline.use_policy(before)
    assert timeline.alerts("boundary-breach", "count") == [(2,)]
    assert why_withdrawn(timeline) == []


def test_a_mistyped_network_closes_nothing(timeline):
    timeline.send(run(), connection(1, "paste.example"))
    timeline.use_policy(POLICY.replace("10.20.0.0", "10.2.0.0"))
    assert BREACH[0] in breaches(timeline)


@pytest.mark.parametrize(
    "allowing",
    [
        POLICY.replace('"git.example.org"', '"paste.example"'),
        f'[[run]]\nmatch = "{RUN}"\nboundary = "open"\nnetworks = ["10.20.0.0/16"]\n{POLICY}',
    ],
    ids=["allow", "an open entry of its own"],
)
def test_an_allowance_closes_it_even_after_a_mistake_and_the_history_says_so(timeline, allowing):
    timeline.send(agent(), connection(1, "paste.example"))
    timeline.use_policy(TYPO)
    timeline.use_policy(allowing)
    assert breaches(timeline) == []
    [note] = why_withdrawn(timeline)
    assert note.startswith("the policy was changed, and now allows it: see the entry with match =")


def test_a_late_fact_still_withdraws_it_after_an_edit_of_another_entry(timeline):
    timeline.send(agent(), connection(1, dest_ip="203.0.113.9"))
    timeline.use_policy(POLICY.replace("sealed-", "shut-"))
    timeline.send(lookup(0, "git.example.org", "203.0.113.9"))
    assert why_withdrawn(timeline) == ["a late fact disproved it"]


def test_a_run_that_matches_no_entry_is_critical_until_one_does(timeline):
    timeline.use_policy(TYPO)
    timeline.send(agent())
    assert timeline.alerts("unmatched-run", "severity, run, detail") == [
        ("critical", RUN, 'the nearest entry has match = "Cyber-*"')
    ]
    for policy in (POLICY, ""):
        timeline.use_policy(policy)
        assert timeline.rows("SELECT resolution FROM alerts") == [("cleared",)]
