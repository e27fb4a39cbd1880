"""What is played, before any rule sees it."""

from pathlib import Path

import pytest

from runwatch.policy.loader import parse_policy
from runwatch.rehearsal import incidents
from runwatch.rehearsal.runner import built_in_policy
from runwatch.rehearsal.world import World, entries_played, run_name


def policy_of(text):
    return parse_policy(text.encode(), Path("runwatch.toml"))


def entry(match, boundary="open", more=""):
    return f'[[run]]\nmatch = "{match}"\nboundary = "{boundary}"\n{more}\n'


def staged(policy, seed, hours=34):
    world = World(policy, seed, "incidents", hours)
    return world, incidents.stage(world)


@pytest.mark.slow
def test_a_seed_repeats_and_another_differs():
    def events(seed):
        return staged(built_in_policy(), seed, hours=2)[0].events(1_785_000_000)

    assert events(1) == events(1) != events(2)


@pytest.mark.parametrize("seed", range(1, 9))
def test_every_variant_can_be_played_with_agents_of_its_own(seed):
    world, scenes = staged(built_in_policy(), seed)
    assert [scene.name for scene in scenes if scene.untested or not scene.checks] == []
    agents = [{(c.runs, a) for c in scene.checks for a in c.agents} for scene in scenes]
    assert len(set().union(*agents)) == sum(map(len, agents))
    assert len({agent.address for agent in world.incident_agents}) == len(world.incident_agents)
    assert any(check.start < 15 * 60 for scene in scenes for check in scene.checks)


@pytest.mark.parametrize("pattern", ["*", "cyber-*", "only-this", "r??-[a-c]*", "[!0-9]x", "a[b"])
def test_a_run_is_named_to_fall_under_its_entry(pattern):
    policy = policy_of(entry("*rehearsal*") + entry(pattern))
    assert policy.for_run(run_name(policy, policy.runs[1], 7)) is policy.runs[1]


def test_entries_of_one_kind_take_turns_and_a_shadowed_one_has_none():
    policy = policy_of(entry("a-*") + entry("a-b*", "none") + entry("c-*"))
    assert [[e.match for e in entries_played(policy, seed)] for seed in (1, 2)] == [
        ["a-*"],
        ["c-*"],
    ]


def test_what_the_policy_lacks_is_named():
    _, scenes = staged(policy_of(entry("*", "none")), 1)
    untested = {scene.name: scene.untested[0].reason for scene in scenes if scene.untested}
    assert "[[canary]]" in untested["canary"]
    assert "[[canary]]" in untested["drop-box"]
    assert "read_only" in untested["message-board"]
    assert '"open"' in untested["open-range"]
    assert '"allowlist"' in untested["name-mismatch"]
