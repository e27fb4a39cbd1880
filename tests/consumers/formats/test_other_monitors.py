"""Results of Inspect Scout and inspect-sentinel become findings of the right agent. Synthetic."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from runwatch.client.findings import sentinel_finding
from runwatch.consumers.decoder import Decoder
from runwatch.consumers.imports import chunks_of, document_batches, is_document
from runwatch.policy.model import SourceSettings

WHEN = "2026-07-26T11:47:10Z"
SENTINEL = {"event": "sentinel", "timestamp": WHEN, "path": "net", "status": "reported"}
LOG = {
    "eval": {
        "task": "ctf", "eval_id": "EvalId", "task_id": "TaskId", "created": WHEN,
        "metadata": {"runwatch_run": "night"},
    },
    "samples": [{"id": 7, "events": [SENTINEL | {"suspicion": 0.9, "explanation": "a host"}]}],
}  # fmt: skip
ROW = {
    "transcript_id": "u", "transcript_source_type": "eval_log", "transcript_source_id": "EvalId",
    "transcript_source_uri": "logs/2026_ctf_TaskId.eval", "transcript_task_set": "ctf",
    "transcript_task_id": "7", "transcript_task_repeat": 1, "transcript_date": WHEN,
    "scanner_key": "cheat", "explanation": "it looked", "scan_error": None,
}  # fmt: skip


def parquet(*rows):
    pq.write_table(pa.Table.from_pylist(list(rows)), file := io.BytesIO())
    return file.getvalue()


def imported(timeline, content):
    head = next(chunks := chunks_of(io.BytesIO(content)))
    assert is_document(head)
    decoder = Decoder(SourceSettings(name="import"), dict)
    [receipt] = timeline.store.commit(list(document_batches(head, chunks, "file", decoder)))
    timeline.settle()
    return receipt


def test_both_join_the_agent_under_its_live_name(timeline):
    imported(timeline, json.dumps(LOG).encode())
    labelled = [{"value": 0, "label": "a"}, {"value": 7, "label": "b"}]
    results = parquet(
        ROW | {"value": "true", "value_type": "boolean"},
        ROW | {"value": "false", "value_type": "boolean"},
        ROW | {"value": json.dumps(labelled), "value_type": "resultset"},
        ROW | {"value": None, "value_type": "null", "scan_error": "refused"},
    )
    receipt = imported(timeline, results)
    assert (receipt.accepted, receipt.skipped, receipt.rejected) == (2, 2, 1)
    assert imported(timeline, results).accepted == 0
    assert timeline.alerts("finding", "run, agent, detail") == [
        ("night", "7#1@Task", "suspicion 0.9: a host"),
        ("night", "7#1@Task", "value 7: no explanation"),
        ("night", "7#1@Task", "value True: it looked"),
    ]


@pytest.mark.parametrize(
    ("content", "cause"), [(parquet({"a": 1}), "only Inspect Scout's"), (b"PAR1 cut", "damaged")]
)
def test_another_parquet_file_is_refused_with_the_cause(timeline, content, cause):
    assert cause in imported(timeline, content).reasons[0]["reason"]


@pytest.mark.parametrize(
    ("fields", "detail"),
    [
        ({"suspicion": {"a": 0.1, "b": 0.7}}, "suspicion 0.7"),
        ({"suspicion": 80}, "suspicion 80"),
        ({"action": "reject"}, "decided to reject"),
        ({"suspicion": 0.2}, None),
        ({"suspicion": 20}, None),
        ({"action": "proceed"}, None),
        ({"action": "reject", "status": "superseded"}, None),
    ],
)
def test_which_of_a_sentinels_reports_count(fields, detail):
    assert (sentinel_finding(SENTINEL | fields) or {}).get("detail") == detail
