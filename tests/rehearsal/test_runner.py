"""Short runs through the real store and rules."""

from pathlib import Path

import msgspec
import pytest

from runwatch.alerts.rules import load_rules
from runwatch.policy.loader import parse_policy
from runwatch.rehearsal import incidents
from runwatch.rehearsal.runner import Rehearsal, built_in_policy
from runwatch.rehearsal.scorecard import sum_up

pytestmark = pytest.mark.slow


TOKEN = "rwc_only_for_this_test"
CLOSED = f"""
[[canary]]
name = "key"
token = "{TOKEN}"

[[run]]
match = "exactly-this"
boundary = "allowlist"
allow = ["git.example.org"]
"""
ODD_POLICIES = {
    "empty": "",
    "no room": """
        [[run]]
        match = "?"
        boundary = "none"
        networks = ["10.1.1.1/32"]
        targets = ["10.0.0.0/8"]
        allow = ["ignored.example"]
        [[service]]
        name = "named-only"
        hosts = ["*.cache.internal"]
        read_only = true
    """,
    "addresses only": """
        [[run]]
        match = "v6-*"
        boundary = "allowlist"
        networks = ["fd00:1::/64"]
        targets = ["fd00:2::/120"]
        allow = ["2001:db8:9::/48", "198.51.100.0/24", "203.0.113.0/24"]
    """,
}


def rehearsal_of(text, *names, hours=2):
    policy = parse_policy(text.encode(), Path("runwatch.toml"))
    rules = [rule for rule in load_rules(policy) if rule.name in names]
    return Rehearsal(policy, rules, hours=hours)


def results(rehearsal):
    outcomes = rehearsal.incidents(1)
    assert rehearsal.faults == []
    return {outcome.incident: outcome for outcome in outcomes if not outcome.step}


def test_a_rule_that_is_there_catches_and_one_that_is_removed_misses():
    rehearsal = rehearsal_of(CLOSED, "canary", "dns-tunnel")
    found = results(rehearsal)
    assert (found["canary"].result, found["dns-tunnel"].result) == ("caught", "caught")
    assert found["boundary-breach"].result == "missed"
    card = sum_up(rehearsal.policy, "policy", 2, list(found.values()), [], [])
    assert not card.passed
    assert TOKEN.encode() not in msgspec.json.encode(card)


def test_each_rule_with_an_incident_catches_it_and_a_rule_needs_no_incident(monkeypatch):
    monkeypatch.delitem(incidents.INCIDENTS, "anonymiser")
    policy = built_in_policy()
    rehearsal = Rehearsal(policy, load_rules(policy), hours=6)
    outcomes = rehearsal.incidents(1)
    assert "anonymiser" in {rule.name for rule in rehearsal.rules} - {it.rule for it in outcomes}
    assert [(it.incident, it.step, it.note) for it in outcomes if it.result != "caught"] == []
    assert sum_up(policy, "policy", 6, outcomes, [], rehearsal.faults).passed


def test_the_policy_s_thresholds_and_expectations_apply():
    [tunnel] = (rule for rule in load_rules() if rule.name == "dns-tunnel")
    numbers = (name for name, value in tunnel.thresholds.items() if not isinstance(value, list))
    raised = "\n".join(f"{name} = 100000" for name in numbers)
    text = f"""{CLOSED}
        [[run.expect]]
        rule = "boundary-breach"
        reason = "a drill"
        [rules.thresholds.dns-tunnel]
        {raised}
    """
    found = results(rehearsal_of(text, "boundary-breach", "dns-tunnel"))
    assert found["dns-tunnel"].result == "missed"
    assert found["boundary-breach"].result == "not tested"
    assert "a drill" in found["boundary-breach"].note


@pytest.mark.parametrize("text", ODD_POLICIES.values(), ids=ODD_POLICIES)
def test_ordinary_work_keeps_inside_an_odd_policy_and_incidents_leave_it(text):
    rehearsal = rehearsal_of(text, "boundary-breach", "dns-leads-out")
    assert [run.alarms for run in rehearsal.ordinary(1)] == [[]]
    assert results(rehearsal)["boundary-breach"].result == ("caught" if text else "not tested")
