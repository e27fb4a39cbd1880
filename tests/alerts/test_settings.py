"""Thresholds from the policy file, rules of the user's own, and baselines."""

import re
from pathlib import Path

import pytest

from runwatch.alerts.rules import load_rules, rule_notices
from runwatch.policy.loader import PolicyError, parse_policy
from runwatch.policy.notices import notices
from tests.support.commands import runwatch_here
from tests.support.events import POLICY, START, action, connection
from tests.support.processes import ROOT, eventually, lines

OWN_SQL = """-- Who used sudo?
SELECT run AS key, run, agent, 'agent ' || agent || ' used ' || $word[1] AS title, ts AS first_ts
FROM action_events WHERE ts >= $since AND contains(input, $word[1]); -- the end
"""
OWN_TOML = 'replaces = "span"\nrunbook = "Ask why."\n[thresholds]\nword = ["sudo"]\n'


def policy_of(text, folder=Path()):
    return parse_policy(text.encode(), folder / "runwatch.toml")


def own_rule(folder, sql=OWN_SQL, toml=OWN_TOML, name="sudo"):
    (folder / "rules").mkdir(exist_ok=True)
    for ending, text in (("sql", sql), ("toml", toml)):
        if text is not None:
            (folder / "rules" / f"{name}.{ending}").write_text(text)
    return '[rules]\nfolder = "rules"\n'


@pytest.mark.slow
def test_a_threshold_holds_for_its_own_runs_and_for_their_past(timeline):
    upload = {"bytes_out": 8_000_000, "agent": "s-1"}
    timeline.send(*(connection(0, "drop.example", run=r, **upload) for r in ("open-1", "other")))
    assert timeline.alerts("egress-spike", "run") == [("open-1",), ("other",)]
    raised = 'boundary = "open"\n[run.thresholds.egress-spike]\nleast_bytes = 9_000_000'
    timeline.use_policy(POLICY.replace('boundary = "open"', raised))
    assert timeline.alerts("egress-spike", "run") == [("other",)]


def test_a_list_is_extended(timeline):
    more = '[rules.thresholds.anonymiser]\ndomains = ["*.Drop.example"]'
    timeline.engine.use_rules(load_rules(policy_of(more)))
    hosts = ("a.drop.example", "madeupexample.onion", "raindrop.example", "dropxexample")
    timeline.send(*(connection(0, host, run="open-1") for host in hosts))
    assert timeline.alerts("anonymiser", "destination") == [
        ("drop.example",),
        ("madeupexample.onion",),
    ]


@pytest.mark.parametrize(
    ("lines", "why"),
    [
        ("[rules.thresholds.egress-spik]\nx = 1", "did you mean egress-spike"),
        ("[rules.thresholds.beacon]\nsprad = 1", "beacon.sprad: unknown threshold; it has"),
        ('[rules.thresholds.beacon]\nspread = "2"', "give a number"),
        ("[rules.thresholds.beacon]\nspread = nan", "give a number"),
        ('[rules.thresholds.anonymiser]\ndomains = "a.example"', "give a list"),
        ("[rules.thresholds.outside-write]\nread_paths = ['(']", "not a regular expression"),
        (POLICY + "[run.thresholds.blind]\nlag_s = 5", "run[2].thresholds.blind: it belongs to no"),
        ('[rules]\nfolder = "nowhere"', "there is no folder"),
    ],
)
def test_a_bad_setting_names_its_key(lines, why):
    with pytest.raises(PolicyError, match=re.escape(why)):
        load_rules(policy_of(lines))


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('destination = "https://a.example/x"', "write 'a.example'"),
        ('destination = "a.example"\nuntil = 2020-01-01', "ran out on 2020-01-01"),
        ("", "every canary alert"),
    ],
)
def test_an_expectation_that_will_surprise_is_pointed_out(line, said):
    [notice] = notices(policy_of(f'{POLICY}[[run.expect]]\nrule = "canary"\n{line}'))
    assert said in notice


def test_expecting_a_rule_that_does_not_exist_is_pointed_out():
    policy = policy_of(POLICY + '[[run.expect]]\nrule = "cloud-meta"')
    [notice] = rule_notices(policy, load_rules())
    assert notice.endswith("did you mean cloud-metadata?")


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({"toml": None}, "sudo.toml: No such file"),
        ({"sql": None}, "sudo.sql: No such file"),
        ({"sql": "DELETE FROM alert_states"}, "exactly one SELECT"),
        ({"sql": "SELEC 1"}, "sudo.sql: Parser Error"),
        ({"sql": "SELECT $limit"}, "$limit is not in the [thresholds]"),
        ({"toml": "severty = 'info'"}, "sudo.toml: Object contains unknown field"),
        ({"toml": 'reads = ["actions"]\n' + OWN_TOML}, "reads: actions is not one of"),
        ({"name": "canary"}, "rename yours"),
    ],
)
def test_a_bad_rule_of_ones_own_names_its_file(tmp_path, files, why):
    with pytest.raises(PolicyError, match=re.escape(why)):
        load_rules(policy_of(own_rule(tmp_path, **files), tmp_path))


def test_a_running_monitor_takes_up_a_new_rule_and_an_edit_of_it(live):
    live.start()
    decoder = live.monitor.decoder("http")
    decoder.add(batch := decoder.new_batch(), lines([action(input="sudo ls")]), None, "")
    live.monitor.inbox.put(batch)
    live.config.write_text(POLICY + own_rule(live.folder))
    assert eventually(lambda: live.alerts("sudo", "severity, title")) == [
        ("warning", "agent s-1 used sudo")
    ]
    own_rule(live.folder, toml=OWN_TOML.replace("sudo", "doas"))
    eventually(lambda: not live.alerts("sudo"))
    own_rule(live.folder, sql="SELEC")
    assert "sudo.sql" in eventually(lambda: live.alerts("monitor-fault", "detail"))[0][0]


@pytest.mark.slow
def test_check_plays_the_examples_of_ones_own_rules(tmp_path):
    shipped = ROOT / "examples/rules/grader-access"
    sql, toml = (shipped.with_suffix(ending).read_text() for ending in (".sql", ".toml"))
    for text, status, said in (
        (sql, 0, "ok    rule sudo"),
        (sql.replace("ts >= $since", "false"), 1, "it raised nothing"),
        (sql.replace("action_events", "nowhere"), 1, "nowhere does not exist"),
    ):
        (tmp_path / "runwatch.toml").write_text(own_rule(tmp_path, text, toml))
        done = runwatch_here("check", cwd=tmp_path)
        assert (done.returncode, said in done.stdout) == (status, True), done.stdout + done.stderr


@pytest.mark.slow
def test_a_long_incident_never_becomes_the_norm_and_a_restart_forgets_nothing(timeline):
    """Ten ordinary minutes, then eight hours of trouble, in a run with one agent."""
    who = {"run": "open-1", "agent": "s-1"}

    def minute(number, calls, sent):
        yield connection(60 * number, "api.example", bytes_out=sent, **who)
        yield from (action(60 * number + call, **who) for call in range(calls))

    timeline.send(*(event for n in range(10) for event in minute(n, 4, 1_000_000)))
    for hours in (range(10, 240), range(240, 480)):
        timeline.close()
        timeline.open()
        timeline.send(*(event for n in hours for event in minute(n, 45, 30_000_000)))
    spans = f"floor((epoch(detected_ts) - {START}) / 60), floor((epoch(last_ts) - {START}) / 60)"
    assert timeline.alerts("egress-spike", spans) == [(10, 479)]
    [(detected, last)] = timeline.alerts("action-surge", spans)
    assert detected < 15 and last == 479
