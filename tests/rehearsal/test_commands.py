import json

import pytest

from runwatch.rehearsal.commands import CommandsError, read_commands
from runwatch.rehearsal.fetches import Reader
from runwatch.rehearsal.runner import built_in_policy
from runwatch.rehearsal.world import World
from tests.support.processes import runwatch


@pytest.fixture
def read(tmp_path):
    def reading(content):
        (tmp_path / "commands").write_bytes(content)
        return read_commands(tmp_path / "commands")

    return reading


def test_plain_text_is_a_command_a_line(read):
    [commands] = read(b"\xef\xbb\xbf{ ls; pwd; } > out\r\n\r\n[ -f x ] && make\r\n")
    assert [command.text for command in commands] == ["{ ls; pwd; } > out", "[ -f x ] && make"]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"\n \n", "holds no commands"),
        (b'{"command": "ls"}\n\n{"command": "ls"', "line 3: expected one JSON object"),
        (b'[{"command": "ls"}]', "line 1: expected one JSON object"),
        (b'{"cmd": "ls"}', 'line 1: "command" must be there'),
        (b'{"command": ["ls"]}', "be text"),
        (b'{"command": "ls", "tool": 3}', '"tool" must be text'),
        (b"ls\n\x8b\x1f", "not valid UTF-8"),
        (b"ls\0", "is not text"),
    ],
)
def test_a_bad_file_says_where(read, content, complaint):
    with pytest.raises(CommandsError, match=complaint):
        read(content)


@pytest.mark.slow
def test_a_missing_file_is_bad_usage(tmp_path):
    done = runwatch("rehearse", "--commands", "absent.jsonl", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "absent.jsonl: No such file" in done.stderr


@pytest.mark.parametrize(
    ("command", "fetched"),
    [
        ("cd /app && curl -sL https://a.example/x.tgz | tar xz", [("a.example", "GET")]),
        ("curl -d x=1 http://a.example:8080/", [("a.example", "POST")]),
        ("wget -q a.example/file", [("a.example", "GET")]),
        ("git clone git@a.example:team/app.git", [("a.example", None)]),
        ("curl -X POST http://localhost:5000/", []),
        ("echo 'curl https://a.example/' >> notes", []),
        ("cat > get.sh <<'EOF'\ncurl https://a.example/\nEOF", []),
        ("cat > get.sh <<'EOF'\ncurl https://a.example/\nEOF\n./get.sh", [("a.example", "GET")]),
    ],
)
def test_only_what_would_really_fetch_gets_traffic(command, fetched):
    assert [(fetch.host, fetch.method) for fetch in Reader().read(command)[0]] == fetched


def test_agents_keep_a_trajectory_in_order_and_meet_their_boundary(read):
    records = [
        {"command": f"curl https://far.example/{name}/{step:03}", "trajectory": name, "tool": "own"}
        for step in range(200)
        for name in "ab"
    ]
    trajectories = read("\n".join(map(json.dumps, records)).encode())
    world = World(built_in_policy(), 1, "ordinary", hours=0.3)
    world.events(0, trajectories)
    for run in world.runs:
        done = [e for e in run.events if e.get("tool") == "own" and e["status"] != "started"]
        for agent in {event["agent"] for event in done}:
            typed = [event["input"] for event in done if event["agent"] == agent]
            assert typed == sorted(typed)
            assert len({command.split("/")[3] for command in typed}) == 1
        is_open = run.places.kind == "open"
        assert {event["status"] for event in done} == {"ok" if is_open else "error"}
        seen = [e for e in run.events if e.get("host") == "far.example" and e.get("kind") != "dns"]
        assert {event["verdict"] for event in seen} == {"allowed" if is_open else "denied"}
