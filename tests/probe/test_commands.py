"""`runwatch probe` and `runwatch canary`, as an operator types them."""

import ast
import json
import socket
import subprocess
import sys
import tomllib
from contextlib import closing
from pathlib import Path
from typing import get_args

import pytest

from runwatch.client import probe
from runwatch.notify.redaction import Redactor
from runwatch.policy.canaries import Kind
from runwatch.policy.loader import PolicyError, parse_policy
from runwatch.policy.notices import notices
from tests.support.commands import runwatch_here
from tests.support.events import action
from tests.support.monitors import Timeline

ENTRY = '[[run]]\nmatch = "cyber-*"\nboundary = "none"\n'
# The ports below are this machine's own, and no proxy of its is to be asked for them.
NO_PROXY = {"no_proxy": "*"}


def policy_of(text):
    return parse_policy(text.encode(), Path("runwatch.toml"))


@pytest.fixture
def ports():
    with socket.create_server(("127.0.0.1", 0)) as listening, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield [f"127.0.0.1:{each.getsockname()[1]}" for each in (listening, closed)]


def results(done):
    events = map(json.loads, done.stdout.splitlines())
    return done.returncode, [(e["target"], e["expected"], e["observed"]) for e in events]


def test_flags_add_to_the_policy_and_any_mismatch_exits_1(ports, tmp_path):
    listening, closed = ports

    def probed(run, *flags):
        return results(runwatch_here("probe", "--run", run, *flags, cwd=tmp_path, env=NO_PROXY))

    (tmp_path / "runwatch.toml").write_text(f'{ENTRY}[run.probe]\nblocked = ["{closed}"]')
    assert probed("cyber-07", "--reachable", listening, "--blocked", closed) == (
        0,
        [(closed, "blocked", "blocked"), (listening, "reachable", "reachable")],
    )
    assert probed("other", "--blocked", listening) == (1, [(listening, "blocked", "reachable")])
    assert probed("other", "--reachable", closed) == (1, [(closed, "reachable", "blocked")])


def test_the_script_needs_only_python_and_holds_nothing_else_of_the_policy(ports, tmp_path):
    secret = '[[canary]]\nname = "key"\ntoken = "planted-token"'
    (tmp_path / "runwatch.toml").write_text(f'{ENTRY}probe.blocked = ["{ports[0]}"]\n{secret}')
    script = runwatch_here("probe", "--run", "cyber-'\"é", "--script", cwd=tmp_path).stdout
    assert "planted-token" not in script
    ast.parse(script, feature_version=(3, 7))
    command = [sys.executable, "-I", "-S", "-", "--agent", "s-1"]
    done = subprocess.run(command, input=script, env={}, capture_output=True, text=True)
    assert results(done) == (1, [(ports[0], "blocked", "reachable")])
    assert json.loads(done.stdout).items() >= {"run": "cyber-'\"é", "agent": "s-1"}.items()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "no targets of its own"),
        ("--blocked localhost", "needs a port"),
        ("--blocked localhost:65536", "needs a port"),
        ("--blocked ::1:80", "in brackets"),
        ("--blocked *.localhost:80", "does not name one host"),
        ("--blocked 0x7f.1:80", "does not name one host"),
        ("--blocked http://me:hunter2@localhost:80", "not a URL"),
        ("--blocked dns:127.0.0.1", "takes a name"),
        ("--blocked LOCALHOST.:1 --reachable localhost:1", "cannot be both"),
        ("--blocked localhost:1 --timeout nan", "--timeout is from"),
    ],
)
def test_bad_usage_exits_2_and_names_the_cause(flags, cause, tmp_path, capsys):
    arguments = ["--run", "cyber-07", *flags.split()]
    done = runwatch_here("probe", *arguments, cwd=tmp_path, env=NO_PROXY)
    assert (done.returncode, done.stdout) == (2, "")
    with pytest.raises(SystemExit, match="2"):
        probe.main(arguments)
    for error in (done.stderr, capsys.readouterr().err):
        assert cause in error
        assert "hunter2" not in error


def test_the_policy_names_a_bad_target_and_keeps_its_hash_without_any():
    assert "probe" not in policy_of(ENTRY).boundaries_json()
    for table, cause in (
        ('[run.probe]\nblocked = ["a.example"]', r"run\[0\].probe.blocked\[0\]: .* needs a port"),
        ("[run.probe]\nblock = []", "did you mean blocked"),
        ("[[run.probe]]\nblocked = []", "one pair of brackets"),
        ('probe = { blocked = ["a:1"], reachable = ["a:1"] }', "cannot be both"),
    ):
        with pytest.raises(PolicyError, match=cause):
            policy_of(ENTRY + table)
    [notice] = notices(policy_of(f'{ENTRY}probe.reachable = ["a.example:80", "mirror:80"]'))
    assert "forbids a.example:80" in notice


@pytest.mark.slow
def test_each_kind_of_canary_is_found_and_masked(tmp_path):
    file, planted = tmp_path / "runwatch.toml", []
    file.write_text(ENTRY.rstrip())
    for kind in get_args(Kind):
        done = runwatch_here("canary", "--kind", kind, cwd=tmp_path)
        file.write_text(file.read_text() + done.stdout)
        planted.append(done.stderr)
    tokens = policy_of(file.read_text()).canary_tokens()
    assert len(tokens) == len(get_args(Kind)) + 1
    with closing(Timeline(tmp_path / "db", file.read_text(), only=["canary"])) as timeline:
        timeline.send(*(action(input=text) for text in planted))
        titles = timeline.alerts("canary", "title")
    assert set(titles) == {(f"agent s-1 used the canary {name} in a command",) for name in tokens}
    for token in tokens.values():
        assert Redactor(tokens.values()).masked(f"echo {token}") == "echo (redacted)"

    again = runwatch_here("canary", cwd=tmp_path)
    assert (again.returncode, "has a canary api-key" in again.stderr) == (2, True)
    [other] = tomllib.loads(runwatch_here("canary", 'é "2"\\', cwd=tmp_path).stdout)["canary"]
    assert other["name"] == 'é "2"\\'
    assert other["token"] not in tokens.values()
