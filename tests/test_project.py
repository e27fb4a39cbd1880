"""The pins, the docs and the examples are held to the code."""

import re
import socket
import sys
import tomllib

import msgspec
import pytest
import typer
from packaging.requirements import Requirement

from runwatch.alerts.rules import load_rules
from runwatch.app import routes
from runwatch.cli import app
from runwatch.events.validation import SHAPES
from runwatch.policy import model
from runwatch.policy.file import PolicyFile
from tests.support.processes import ROOT, runwatch


def doc(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def pins(name):
    lines = (ROOT / name).read_text().splitlines()
    return {Requirement(line) for line in lines if line and not line.startswith("#")}


def test_the_pins_satisfy_pyproject():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for name, wanted in (
        ("requirements.txt", project["dependencies"] + extras["test"]),
        ("requirements-dev.txt", extras["dev"]),
    ):
        pinned = {pin.name: str(pin.specifier).removeprefix("==") for pin in pins(name)}
        for requirement in map(Requirement, wanted):
            assert pinned[requirement.name] in requirement.specifier, "run make pins"
    assert pins("requirements.txt") <= pins("requirements-dev.txt")


def test_every_command_option_and_route_is_documented():
    text = doc("commands")
    for name, command in typer.main.get_command(app).commands.items():
        assert f"runwatch {name}" in text
        for option in (
            opt for param in command.params for opt in param.opts if opt.startswith("--")
        ):
            assert option in text
    # Those under /runwatch/ are the pages' own.
    paths = [route.path.replace(":int", "") for route in routes]
    public = [path for path in paths if "{rest" not in path and not path.startswith("/runwatch/")]
    assert [path for path in public if path not in text] == []


def test_every_field_policy_key_rule_and_threshold_is_documented():
    for name, shape in SHAPES.items():
        assert [word for word in (name, *shape.readers) if f"`{word}`" not in doc("events")] == []
    for table in model.Table.__subclasses__():
        keys = [field.encode_name for field in msgspec.structs.fields(table)]
        assert [key for key in keys if not re.search(rf"[`\[]{key}[`\]]", doc("policy"))] == []
    for rule in load_rules():
        assert [w for w in (rule.name, *rule.thresholds) if f"`{w}`" not in doc("rules")] == []


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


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
