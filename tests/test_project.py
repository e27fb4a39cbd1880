"""The pins, the docs and the examples are held to the code."""

import re
import socket
import sys
import tomllib

import msgspec
import pytest
import typer
from packaging.requirements import Requirement

from runwatch.alerts.rules import Rule, load_rules
from runwatch.app import routes
from runwatch.cli import app
from runwatch.events.validation import SHAPES
from runwatch.monitor.rule_examples import faults_in
from runwatch.policy.file import PolicyFile
from runwatch.policy.model import from_mapping
from runwatch.policy.tables import Table
from tests.support.processes import ROOT, runwatch
from tests.support.recipes import recipe


def doc(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def names_in(text):
    """Each whole name in its code spans, so that `--run` does not pass for `--ru` or "run"."""
    return set(re.findall(r"[\w/{}.-]+", " ".join(re.findall(r"`([^`\n]+)`", text))))


def pins(name):
    lines = (ROOT / name).read_text().splitlines()
    found = (Requirement(line) for line in lines if line and not line.startswith("#"))
    return {(pin.name, str(pin.specifier).removeprefix("==")) for pin in found}


def test_the_pins_satisfy_pyproject():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for name, wanted in (
        ("requirements.txt", project["dependencies"] + extras["test"]),
        ("requirements-dev.txt", extras["dev"]),
    ):
        pinned = dict(pins(name))
        for requirement in map(Requirement, wanted):
            assert pinned[requirement.name] in requirement.specifier, "run make pins"
    assert pins("requirements.txt") <= pins("requirements-dev.txt")


def test_every_command_is_documented_with_its_own_options():
    rows = dict(re.findall(r"(?m)^\| `runwatch (\S+?)[ `](.*)", doc("commands")))
    for name, command in typer.main.get_command(app).commands.items():
        options = {opt for param in command.params for opt in param.opts if opt.startswith("--")}
        assert options - {"--db", "--config", "--url"} <= names_in(rows[name].partition("|")[2])


def test_every_route_is_documented():
    # Those under /runwatch/ are the pages' own.
    paths = {route.path.replace(":int", "") for route in routes}
    public = {path for path in paths if "{rest" not in path and not path.startswith("/runwatch/")}
    assert public - names_in(doc("api")) == set()


def test_every_event_field_is_documented():
    fields = {word for name, shape in SHAPES.items() for word in (name, *shape.readers)}
    assert fields - names_in(doc("events")) == set()


def test_every_key_of_the_policy_and_of_a_rule_is_documented():
    def keys(*structs):
        return {field.encode_name for each in structs for field in msgspec.structs.fields(each)}

    assert keys(*Table.__subclasses__()) - names_in(doc("policy")) == set()
    assert keys(Rule) - names_in(doc("rules")) == {"sql", "is_custom"}


def test_the_files_that_the_readme_and_the_architecture_name_exist():
    """MkDocs checks the links within the manual."""
    for page in ("README.md", "CHANGELOG.md"):
        for target in re.findall(r"\]\(([^)#:]+)[)#]", (ROOT / page).read_text()):
            assert (ROOT / target).exists(), f"{page}: {target}"
    named = {name for name in names_in(doc("architecture")) if re.search(r"\w\.(py|sql)$", name)}
    assert [name for name in named if not (ROOT / "runwatch" / name).exists()] == []
    packages = {path.parent.name for path in (ROOT / "runwatch").glob("*/__init__.py")}
    assert packages - names_in(doc("architecture")) == set()


@pytest.mark.slow
def test_the_manuals_rule_and_format_work(tmp_path):
    (tmp_path / "admin-tool.sql").write_text(recipe("extending", "Add a rule", "sql"))
    (tmp_path / "admin-tool.toml").write_text(recipe("extending", "Add a rule", "toml"))
    rules = load_rules(from_mapping({"rules": {"folder": str(tmp_path)}}))
    [rule] = [rule for rule in rules if rule.is_custom]
    assert (len(rule.examples), list(faults_in(rule, rules))) == (2, [])
    exec(recipe("extending", "Add a format", "python"), module := {})
    [event] = module["FORMAT"].read_line("GATEWAY 1785000000 10.20.0.7 drop.example", None)
    assert event["host"] == "drop.example"


@pytest.mark.slow
def test_the_examples_work_together(tmp_path):
    policy, events = ROOT / "examples/runwatch.toml", ROOT / "examples/events.jsonl"
    assert PolicyFile(policy).policy.runs
    done = runwatch("import", events, "--config", policy, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "2 critical" in done.stdout


@pytest.mark.parametrize("policy_is_good", [True, False])
def test_streamlit_run_works_in_a_checkout(serve, tmp_path, policy_is_good):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    (tmp_path / "policy").write_text("" if policy_is_good else "[[runs]]")
    command = (sys.executable, "-m", "streamlit", "run", "app.py", "--server.port", port)
    given = {"RUNWATCH_DB": str(tmp_path / "a.duckdb"), "RUNWATCH_CONFIG": str(tmp_path / "policy")}
    if policy_is_good:
        server = serve(command=command, port=None, env=given, cwd=ROOT)
        assert server.url == f"http://127.0.0.1:{port}"
        assert server.status()["healthy"]
    else:
        with pytest.raises(AssertionError, match="runs: unknown key"):
            serve(command=command, port=None, env=given, cwd=ROOT)
