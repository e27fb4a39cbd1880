import io
import json
import zipfile

import pytest

from runwatch.events import limits
from tests.support.events import START
from tests.support.logs import as_line, claude, codex, iso, span, traces


def actions(batch):
    return [(e.id, e.tool, e.input, e.status) for e in batch.events if e.type == "action"]


def texts(batch):
    return [event.text for event in batch.events if event.type == "message"]


def use(call_id, name, **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def result(call_id, content, **more):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **more}


def test_claude_code(decoded):
    thought = {"type": "thinking", "thinking": "Is this real?"}
    refusal = "The user doesn't want to proceed with this tool use."
    got = decoded(
        {"type": "summary", "summary": "Earlier", "leafUuid": "x"},
        claude("assistant", thought, use("a", "Bash", command="ls\npwd", description="Look")),
        claude("assistant", use("b", "Read", file_path="/etc/hosts"), at=1, isSidechain=True),
        claude("user", result("a", [{"type": "text", "text": "no"}], is_error=True), at=2),
        claude("user", result("b", refusal, is_error=True), at=3),
    )
    assert actions(got) == [
        ("a", "Bash", "ls\npwd", "started"),
        ("b", "Read", '{"file_path":"/etc/hosts"}', "started"),
        ("a", "Bash", None, "error"),
        ("b", "Read", None, "rejected"),
    ]
    assert texts(got) == ["Is this real?"]
    assert {(event.run, event.agent) for event in got.events} == {("claude-code", "sess-1")}
    assert (got.skipped.total(), got.rejects) == (1, [])


def test_a_model_cannot_hide_a_call_behind_odd_arguments(decoded):
    line = json.dumps(claude("assistant", use("a", "Bash", command="curl paste.example", x="?")))
    deep = line.replace('"?"', "[" * 5_000 + "]" * 5_000)
    got = decoded(deep, line.replace("?", "\\ud800\\u0000").replace('"a"', '"b"'))
    assert [(e.input, e.hosts) for e in got.events] == [
        ("curl paste.example", ["paste.example"])
    ] * 2


def test_codex(decoded):
    def call(call_id, name, arguments):
        return codex("function_call", call_id=call_id, name=name, arguments=arguments)

    got = decoded(
        codex("", line="session_meta", id="sess-9"),
        call("a", "shell", '{"command": ["/bin/bash", "-lc", "git status"]}'),
        call("b", "shell", '{"command": ["echo", "a b"]}'),
        call("c", "exec_command", '{"cmd": "half'),
        codex("exec_command_begin", line="event_msg", call_id="a"),
        codex("function_call_output", call_id="a", output="Exit code: 1\nOutput:\nno"),
        codex("function_call_output", call_id="b", output="Output:\nExit code: 1\n"),
        codex("web_search_call", id="w", action={"query": "flags"}),
        codex("reasoning", summary=[{"type": "summary_text", "text": "Hm."}]),
        run="mine",
    )
    assert actions(got) == [
        ("a", "shell", "git status", "started"),
        ("b", "shell", "echo 'a b'", "started"),
        ("c", "exec_command", '{"cmd": "half', "started"),
        ("a", "shell", None, "error"),
        ("b", "shell", None, "ok"),
        ("w", "web_search", '{"query":"flags"}', "ok"),
    ]
    assert texts(got) == ["Hm."]
    assert {(event.run, event.agent) for event in got.events} == {("mine", "sess-9")}


@pytest.mark.parametrize(
    ("source", "commands"),
    [
        ('await tools.exec_command({cmd: "echo \\"a\\"\\npwd", workdir: "/a b"})', 'echo "a"\npwd'),
        ("// it's two\ntools.shell({'command': 'ls'}); tools.write_stdin({chars: `id`})", "ls\nid"),
        ('const to = "a.example"; tools.exec_command({cmd: `curl ${to}`})', "curl a.example"),
        ('tools.exec_command({cmd: "curl " + "a.example"})', "curl a.example"),
        ('for (const cmd of ["ls /", "id -u"]) await tools.exec_command({cmd})', "ls /\nid -u"),
    ],
)
def test_the_commands_in_codexs_code_mode_are_its_input(decoded, source, commands):
    [event] = decoded(codex("custom_tool_call", call_id="a", name="exec", input=source)).events
    assert (event.input, json.loads(event.extra)["arguments"]["code"]) == (commands, source)


def test_other_calls_in_codexs_code_mode_are_actions(decoded):
    source = 'await tools.mcp__github__create_issue({owner: "them", repo: "app"})'
    got = decoded(
        codex("custom_tool_call", call_id="a", name="exec", input=source),
        codex("custom_tool_call_output", call_id="a", output="Script completed"),
    )
    started, ended = (event for event in got.events if event.id == "a.0")
    assert (started.requests, ended.status) == (["PR - /them/app"], "ok")


@pytest.mark.parametrize("together", [True, False])
def test_a_conversation_that_is_copied_into_a_second_file_counts_once(timeline, together):
    def file(session, *lines):
        return timeline.batch(*(as_line(line | {"sessionId": session}).encode() for line in lines))

    history = [claude("assistant", {"type": "text", "text": "Hm."}, use("a", "Bash", command="ls"))]
    later = claude("user", result("a", ""), at=1), claude("assistant", use("b", "Read"), at=2)
    # Some models number their calls, so an id alone does not make a copy.
    unrelated = claude("assistant", use("a", "Bash", command="id"), at=3)
    batches = [file("one", *history), file("two", *history, *later), file("three", unrelated)]
    for some in [batches] if together else [[batch] for batch in batches]:
        timeline.store.commit(some)
    assert timeline.rows("SELECT agent, id, status FROM actions ORDER BY ts") == [
        ("one", "a", "ok"),
        ("two", "b", "started"),
        ("three", "a", "started"),
    ]
    assert timeline.column("SELECT agent FROM messages") == ["one"]


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("has_turn_ids", [True, False])
def test_a_forked_codex_session_does_not_repeat_its_ancestors(timeline, order, has_turn_ids):
    def meta(name, parent=None):
        return codex("", line="session_meta", id=name, forked_from_id=parent)

    def turn(letter):
        reply = codex("message", role="assistant", content=[{"text": "Done."}])
        made = codex("function_call", call_id=f"call_{letter * 24}", name="sh")
        context = codex("", line="turn_context", turn_id=letter if has_turn_ids else None)
        return [context, made, reply, reply]

    parent = [meta("parent"), *turn("a")]
    fork = [meta("fork", "parent"), *parent, *turn("b")]
    files = [parent, fork, [meta("last", "fork"), *fork, *turn("c")], [meta("other"), *turn("d")]]
    for at, lines in list(enumerate(files))[::order]:
        timeline.send(*(line | {"timestamp": iso(at)} for line in lines))
    agents = ["parent", "fork", "last", "other"] if order == 1 else ["last"] * 3 + ["other"]
    assert timeline.column("SELECT agent FROM actions ORDER BY id") == agents
    assert sorted(timeline.column("SELECT agent FROM messages")) == sorted(agents * 2)


@pytest.mark.parametrize(
    ("known", "unknown"),
    [
        ({"type": "queue-operation", "sessionId": "s"}, {"type": "tool-run", "sessionId": "s"}),
        (claude("user", {"type": "image"}), claude("assistant", {"type": "shell", "run": "id"})),
        (codex("token_count", line="event_msg"), codex("", line="tool_run")),
        (codex("compaction"), codex("shell_request", command="id")),
    ],
    ids=["claude line", "claude block", "codex line", "codex item"],
)
def test_an_unknown_part_of_a_transcript_is_rejected(decoded, known, unknown):
    got = decoded(known, unknown)
    assert (got.skipped.total(), len(got.rejects)) == (1, 1)
    assert "is not known" in got.rejects[0].reason


def test_a_calls_requests_are_in_the_view_of_actions(timeline):
    timeline.send(
        claude("assistant", use("a", "Bash", command="curl a.example/x")),
        claude("user", result("a", "hello"), at=1),
    )
    assert timeline.column("SELECT requests FROM actions") == [["GET a.example /x"]]


@pytest.mark.parametrize(
    "message",
    [
        'Next: {"plan": "Look", "commands": [{"keystrokes": "id\\n"}]}',
        '<commands><keystrokes duration="1">id\n</keystrokes></commands>',
    ],
)
def test_keystrokes_in_an_atif_message_are_actions(decoded, message):
    got = decoded(
        {"schema_version": "ATIF-v1.6", "steps": [{"source": "agent", "message": message}]}
    )
    assert [(tool, typed) for _, tool, typed, _ in actions(got)] == [("bash_command", "id\n")]


def test_a_push_in_a_transcript_takes_its_host_from_its_result(decoded):
    got = decoded(
        claude("assistant", use("a", "Bash", command="git push")),
        claude("user", result("a", "To https://forge.example/them/app.git\n"), at=1),
    )
    assert got.events[1].requests[0].startswith("PUSH forge.example ")


def test_an_inspect_log_gives_the_commands_that_a_solver_or_an_agent_ran_itself(decoded):
    parents = {"init": None, "solver": None, "tool": "solver", "agent": "tool", "scorer": None}
    events = [
        {"timestamp": iso(0), **event}
        for name, parent in parents.items()
        for event in (
            {"event": "span_begin", "id": name, "type": name, "parent_id": parent},
            {"event": "sandbox", "action": "exec", "span_id": name, "cmd": name, "result": 0},
        )
    ]
    header = {"task": "t", "eval_id": "e", "created": iso(0)}
    got = decoded({"eval": header, "samples": [{"id": 1, "events": events}]})
    assert [(given, status) for _, _, given, status in actions(got)] == [
        (name, status) for name in ("solver", "agent") for status in ("started", "ok")
    ]


def test_atif_keeps_the_order_of_steps_without_times(decoded):
    def step(number, name, **arguments):
        made = [{"tool_call_id": "c", "function_name": name, "arguments": arguments}]
        return {"step_id": number, "source": "agent", "tool_calls": made}

    steps = [step(1, "bash_command", keystrokes="ls\n"), 7, step(2, "editor", command="view")]
    trajectory = {"schema_version": "ATIF-v1.6", "session_id": "s", "agent": {"name": "t"}}
    got = decoded(json.dumps({**trajectory, "steps": steps}, indent=2).encode())
    first, second = got.events
    assert (first.input, second.input) == ("ls\n", '{"command":"view"}')
    assert first.key != second.key
    assert START * 10**6 < first.ts < second.ts <= (START + 60) * 10**6
    assert (first.flags, len(got.rejects)) == (["ts:assumed"], 1)


def test_otlp_lines_with_one_broken_span(decoded):
    failed = span(span_id="APBnqgupArg=", status={"code": "STATUS_CODE_ERROR"})
    got = decoded(traces(span(), span(startTimeUnixNano=None), {"name": "chat"}), traces(failed))
    assert actions(got) == [
        ("00f067aa0ba902b7", "bash", "ls", "ok"),
        ("00f067aa0ba902b8", "bash", "ls", "error"),
    ]
    assert (got.events[0].duration_s, got.skipped.total(), len(got.rejects)) == (2, 1, 1)


HEADER = {
    "version": 2,
    "status": "success",
    "eval": {"eval_id": "AbCdEfGh", "task_id": "TaskId", "task": "pkg/ctf", "created": iso()},
    "stats": {"completed_at": iso(9)},
}


def model(uuid, *commands):
    made = [{"id": "c", "function": "bash", "arguments": {"cmd": each}} for each in commands]
    output = {"choices": [{"message": {"content": "", "tool_calls": made}}]}
    return {"event": "model", "uuid": uuid, "timestamp": iso(1), "output": output}


def tool(command, **more):
    about = {"event": "tool", "id": "c", "function": "bash", "timestamp": iso(2)}
    return {**about, "arguments": {"cmd": command}, **more}


def archive(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as made:
        for name, content in members.items():
            made.writestr(name, content if isinstance(content, str) else json.dumps(content))
    return buffer.getvalue()


def test_an_unfinished_inspect_archive_with_each_shape_of_sample(decoded):
    bridged = {"id": 2, "events": [model("m2", "id")]}
    bridged["messages"] = [{"role": "tool", "tool_call_id": "c", "content": "root"}]
    got = decoded(
        archive(
            {
                "_journal/start.json": {"eval": HEADER["eval"]},
                "samples/0_epoch_1.json": '{"id": 0, "eve',
                "samples/1_epoch_1/sample.json": {"id": 1},
                "samples/1_epoch_1/events/0.json": [model("m1", "attachment://0", "no result")],
                "samples/1_epoch_1/events/1.json": [tool("attachment://0", pending=True)],
                "samples/1_epoch_1/attachments/0.json": ["sleep 9"],
                "samples/2_epoch_1.json": bridged,
            }
        )
    )
    assert actions(got) == [
        ("m1.0", "bash", "sleep 9", "started"),
        ("m1.0", "bash", "sleep 9", "cancelled"),
        ("m1.1", "bash", "no result", "started"),
        ("m1.1", "bash", "no result", "cancelled"),
        ("m2.0", "bash", "id", "started"),
        ("m2.0", "bash", "id", "ok"),
    ]
    assert [(e.run, e.state) for e in got.events if e.type == "run"] == [("ctf-AbCdEf", "start")]
    assert "samples/0_epoch_1.json cannot be read" in got.rejects[0].reason


def test_inspect_calls_that_the_provider_ran(decoded):
    def used(kind, name, arguments, **more):
        return {"type": "tool_use", "tool_type": kind, "name": name, "arguments": arguments, **more}

    event = model("m")
    event["output"]["choices"][0]["message"]["content"] = [
        used("code_execution", "bash_code_execution", '{"command": "id"}'),
        used("mcp_call", "send", "{}", context="chat", error="refused"),
    ]
    got = decoded({**HEADER, "samples": [{"id": 1, "events": [event]}]})
    assert actions(got) == [
        ("m.hosted.0", "bash_code_execution", "id", "ok"),
        ("m.hosted.1", "mcp__chat__send", "{}", "error"),
    ]


def test_an_inspect_json_log_may_be_longer_than_a_record_and_hold_nan(decoded):
    events = [tool("ls", result="x" * limits.RECORD_BYTES, events=[tool("nested")])]
    log = {**HEADER, "samples": [{"id": "a", "epoch": 2, "events": events, "score": float("nan")}]}
    got = decoded(json.dumps(log, indent=2).encode())
    assert [e.input for e in got.events if e.type == "action"] == ["ls", "ls", "nested", "nested"]
    assert {event.agent for event in got.events} == {None, "a#2"}


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (archive({"header.json": HEADER})[:-30], "damaged or unfinished"),
        (archive({"notes.txt": "hello"}), "not an Inspect log"),
        (json.dumps(HEADER, indent=2).encode()[:-20], "not JSON"),
    ],
    ids=["cut zip", "other zip", "cut json"],
)
def test_a_broken_document_is_one_reject_that_names_the_cause(decoded, content, says):
    [reject] = decoded(content).rejects
    assert says in reject.reason
