import pytest
from msgspec.structs import replace

from runwatch.alerts.rules import load_rules
from runwatch.monitor.rule_examples import fault_in

RULES = load_rules()
EXAMPLES = [
    pytest.param(rule, example, id=f"{rule.name}: {example.name}")
    for rule in RULES
    for example in rule.examples
]


@pytest.mark.parametrize(("rule", "example"), EXAMPLES)
def test_a_rule_does_as_its_example_says(rule, example):
    assert fault_in(example, rule, RULES) is None


def test_every_rule_says_what_one_problem_is_and_shows_both_sides():
    for rule in RULES:
        assert rule.summary and rule.same_problem, rule.name
        if rule.clock == "event":
            assert {bool(example.fires) for example in rule.examples} == {True, False}, rule.name


def test_a_wrong_example_is_noticed():
    rule = next(rule for rule in RULES if rule.name == "boundary-breach")
    wrong = replace(rule.examples[0], fires="warning")
    assert fault_in(wrong, rule, RULES) == "it raised critical"
