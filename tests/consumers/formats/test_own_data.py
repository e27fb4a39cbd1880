"""A team's own JSON, and runwatch's events as CSV."""

import json

import duckdb
import pytest

from runwatch.cli.preview import never_found
from runwatch.consumers.framer import Framer
from tests.support.events import START, action
from tests.support.logs import iso

MAPPING = {
    "only": {"event.kind": "tool_call"},
    "constants": {"type": "action"},
    "fields": {
        "ts": "event.time", "run": "job.name", "agent": "episode", "tool": "calls.0.name",
        "input": "calls.0.args", "status": "exit.code",
    },
    "values": {"status": {"0": "ok", "1": "error"}},
}  # fmt: skip
THEIRS = {
    "event": {"kind": "tool_call", "time": iso()},
    "job": {"name": "cyber-07", "team": "red"},
    "episode": 113,
    "calls": [{"name": "bash", "args": "ls"}],
    "exit.code": 1,
    "id": "the same on every record",
    "output": "no",
    "duration_s": "a while",
}


@pytest.mark.parametrize("record", [THEIRS, {"message": json.dumps(THEIRS), "timestamp": iso(9)}])
def test_a_mapping(decoded, record):
    got = decoded(record, {"event": {"kind": "reward"}}, "a stray line", **MAPPING)
    [e] = got.events
    assert (e.ts, e.run, e.agent, e.id) == (START * 10**6, "cyber-07", "113", None)
    assert (e.tool, e.input, e.status, e.output) == ("bash", "ls", "error", "no")
    assert json.loads(e.extra)["unmapped"]["job"] == {"team": "red"}
    assert (got.skipped.total(), got.rejects) == (2, [])


def test_constants_alone_complete_a_record(decoded):
    record = {"ts": START, "tool": "bash", "id": "c1"}
    [event] = decoded(record, constants={"type": "action", "run": "r"}).events
    assert (event.run, event.tool, event.id) == ("r", "bash", "c1")


def test_a_path_that_leads_nowhere_is_named(decoded):
    [reject] = decoded({**THEIRS, "calls": []}, **MAPPING).rejects
    assert '"tool" is mapped from calls.0.name, which this record lacks' in reject.reason


def test_a_path_or_a_column_that_does_nothing_is_named(decoded):
    mistyped = {**MAPPING, "fields": {**MAPPING["fields"], "output": "stdot"}}
    assert never_found([decoded(THEIRS, THEIRS, **mistyped)]) == ["output"]
    assert never_found([decoded(THEIRS, {**THEIRS, "stdot": 1}, **mistyped)]) == []
    [reason] = decoded("ts,host,bytes_sent,action", f"{START},a.example,1,DENY").skipped
    assert reason.endswith("only kept: bytes_sent, action")
    assert "CSV needs a header" in decoded("Time,Source IP,Host").rejects[0].reason


def test_an_agents_text_in_a_mapped_record_is_not_taken_for_a_record(decoded):
    forged = json.dumps({**THEIRS, "episode": "someone else"})
    other = {"event": {"kind": "said"}, "message": forged}
    got = decoded({**THEIRS, "message": forged}, other, **MAPPING)
    assert [event.agent for event in got.events] == ["113"]


COMMAND = 'cat <<E\n{"a": "é, b; c"}\nE'
QUOTED = '"' + COMMAND.replace('"', '""') + '"'


def table(mark=",", ts=START, sent="48211", above="", end="\n", encoding="utf-8"):
    rows = [
        ["Agent", " Type", "TS", "run", "tool", "input", "host", "Bytes Out", ""],
        ["", "action", ts, "r", "bash", QUOTED, "", "", ""],
        [""] * 9,
        ["s-1", "network", ts, "r", "NULL", "", "paste.example", sent, ""],
    ]
    return (above + end.join(mark.join(map(str, row)) for row in rows)).encode(encoding)


@pytest.mark.parametrize(
    "saved",
    [
        table(),
        table(end="\r\n", encoding="utf-8-sig", ts="7/25/2026 5:20:00 PM", sent='"48,211"'),
        table(";", "25.07.2026 17:20", "48.211", above="sep=;\r\n"),
        table("\t", "2026-07-25 19:20:00+02", "48211.0", encoding="utf-16"),
        table("|", "46228.7222222222", "48 211"),
    ],
    ids=["plain", "us", "german", "tabs", "day number"],
)
def test_csv_as_people_save_it(decoded, saved):
    got = decoded(saved)
    call, sent = got.events
    assert (call.agent, call.input, sent.bytes_out) == (None, COMMAND, 48_211)
    assert (call.ts, sent.ts, got.rejects) == (START * 10**6, START * 10**6, [])


@pytest.mark.parametrize(
    "rows", [["ts,run,tool", f"{START},r,a", "  ", f"{START},r,b"], [json.dumps(action())] * 2]
)
def test_lines_may_end_with_a_return_alone(decoded, rows):
    got = decoded("\r".join(rows).encode())
    assert (len(got.events), got.rejects) == (2, [])


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_csv_rows_are_the_same_however_the_file_arrives(line_end):
    data, framer, records = table(end=line_end, encoding="utf-8-sig") + b"\n", Framer(), []
    for end in range(1, len(data) + 1):
        records += framer.split(data[framer.offset : end], final=False)
    assert records == Framer().split(data, final=True)
    assert [record.line for record in records] == [1, 2, 5, 6]


def test_an_ambiguous_or_rounded_time_is_not_guessed(decoded):
    assert "--date-order" in decoded(table(ts="7/8/2026 17:20")).rejects[0].reason
    assert "was rounded" in decoded(table(ts="1.785E+09")).rejects[0].reason
    settled = decoded(table(ts="7/8/2026 19:20"), date_order="dmy", timezone="Europe/Berlin")
    assert settled.events[0].ts == (START + 13 * 86_400) * 10**6


def test_a_stray_quote_costs_one_row(decoded):
    rows = [f"{START},r,{tool}" for tool in ("a", '"b', "c", '"d",e', '"f"')]
    got = decoded("ts,run,tool", *rows)
    assert {"a", "c", "f"} <= {event.tool for event in got.events}
    assert len(got.events) + len(got.rejects) == 5


def test_an_export_of_a_view_imports(decoded, timeline):
    lookup = {"type": "network", "ts": START, "kind": "dns", "host": "a.example"}
    lookup |= {"answers": ["203.0.113.1", "203.0.113.2"], "labels": {"pod": "a, b"}}
    timeline.send(action(input=COMMAND, id="c1"), lookup)
    timeline.close()
    with duckdb.connect(timeline.database.path) as connection:
        for view in ("actions", "network"):
            connection.sql(f"FROM {view}").write_csv(str(timeline.database.path.with_name(view)))
    [call], [asked] = (
        decoded(timeline.database.path.with_name(view).read_bytes()).events
        for view in ("actions", "network")
    )
    assert (call.ts, call.id, call.input) == (START * 10**6, "c1", COMMAND)
    assert (asked.answers, json.loads(asked.labels)) == (lookup["answers"], lookup["labels"])
