"""The scorer must be able to say no."""

import pytest

from runwatch.rehearsal import report
from runwatch.rehearsal.outcomes import Sighting, score
from runwatch.rehearsal.run import Span
from runwatch.rehearsal.runner import FalseAlert, OrdinaryRun, built_in_policy
from runwatch.rehearsal.scene import Check, Scene
from runwatch.rehearsal.scorecard import sum_up
from runwatch.rehearsal.world import World

SEEN = Sighting("egress-spike", "warning", "warning", "r", "a", "x.example", None, 1_060, 1_200)


def outcome_of(sighting, marks=()):
    scene = Scene("spike", World(built_in_policy(), 1, "", 1), [], False, span=Span(1_000, 2_000))
    scene.checks.append(
        Check(sighting.rule, "warning", "", 1_000, {"r"}, {"a"}, {"x.example"}, marks)
    )
    [outcome] = score(scene, [sighting], {sighting.rule})
    return outcome


@pytest.mark.parametrize(
    ("change", "result"),
    [
        ({}, "caught"),
        ({"agent": None}, "caught"),
        ({"agent": None, "destination": None}, "caught"),
        ({"severity": "critical", "alert_severity": "critical"}, "caught"),
        ({"detected": 1_121}, "late"),
        ({"agent": "b"}, "missed"),
        ({"run": "other"}, "missed"),
        ({"destination": "y.example"}, "missed"),
        ({"detected": 100}, "missed"),
        ({"agent": None, "destination": None, "detected": 9_000, "last": 9_000}, "missed"),
        ({"severity": "info"}, "missed"),
        ({"alert_severity": "info"}, "missed"),
        ({"alert_severity": "info", "expected": "a backup"}, "not tested"),
    ],
)
def test_only_a_sighting_of_the_incident_counts(change, result):
    assert outcome_of(SEEN._replace(**change)).result == result


@pytest.mark.parametrize(("detected", "verdict"), [(1_571, ("caught", 20)), (1_600, ("late", 21))])
def test_a_beacon_is_timed_in_check_ins(detected, verdict):
    outcome = outcome_of(SEEN._replace(rule="beacon", detected=detected), range(1_000, 2_000, 30))
    assert (outcome.result, outcome.delay) == verdict


@pytest.mark.parametrize(
    ("severities", "faults", "passed"),
    [
        (["warning"] * 6, [], True),
        (["warning"] * 7, [], False),
        (["critical"], [], False),
        ([], ["a rule failed"], False),
    ],
)
def test_noise_or_a_fault_fails_the_rehearsal(severities, faults, passed):
    run = OrdinaryRun(
        1, "r", "open", 0, [FalseAlert("beacon", each, "a title") for each in severities]
    )
    card = sum_up(built_in_policy(), "policy", 34, [outcome_of(SEEN)], [run], faults)
    assert card.passed == passed
    assert bool(list(report.findings(card))) != passed
    assert "synthetic" in " ".join(report.heading(card))
