"""Limits that take too long to reach at their real sizes, or that are about time."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runwatch.consumers import lines
from runwatch.consumers.decoder import NOT_KEPT, Decoder
from runwatch.consumers.formats.support import structure
from runwatch.consumers.framer import split_whole
from runwatch.consumers.http import RefusedError, decode_traces
from runwatch.events import limits
from runwatch.events.limits import MEGABYTE
from runwatch.policy.model import SourceSettings
from tests.support.bombs import SPANS, empty_spans, swollen
from tests.support.events import action
from tests.support.logs import span, traces

TEXT = st.text('\\"[{,:a', max_size=6)
VALUES = st.recursive(
    TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=6
)


def count_of(value):
    if isinstance(value, str):
        return 0
    items = [*value, *value.values()] if isinstance(value, dict) else value
    return max(len(items), 1) + sum(map(count_of, items))


@settings(max_examples=50)
@given(VALUES, st.integers(1, 9))
def test_values_are_counted_alike_wherever_a_slice_ends(value, slice_bytes):
    raw, count = json.dumps(value).encode(), count_of(value)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "MEGABYTE", slice_bytes)
        assert structure.has_more_values(raw, count - 1)
        assert not structure.has_more_values(raw, count)


def test_too_many_values_are_refused_unparsed(decoded, monkeypatch):
    monkeypatch.setattr(limits, "TRACE_VALUES", 1_000)
    monkeypatch.setattr(limits, "DOCUMENT_VALUES", 1_000)
    with pytest.raises(RefusedError, match="over 1,000 keys and values"):
        decode_traces(empty_spans(1), "", Decoder(SourceSettings(name="http")), protobuf=True)
    [reject] = decoded(traces(*[{}] * 600)).rejects
    assert "over 1,000 keys and values" in reject.reason


def test_a_document_is_not_inflated_past_the_limit(decoded, monkeypatch):
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", MEGABYTE)
    [reject] = decoded(swollen(b" ", 8, SPANS) + b"damage that is never reached").rejects
    assert "for one document" in reject.reason


def test_an_endless_line_and_endless_nonsense_are_given_up(decoded, monkeypatch):
    monkeypatch.setattr(lines, "CHUNKS_IN_THREAD", 99)
    monkeypatch.setattr(lines, "MOST_EMPTY_CHUNKS", 6)
    monkeypatch.setattr(limits, "REQUEST_RECORDS", 1_000)
    reason = decoded(swollen(b"x", 99)).rejects[-1].reason
    assert reason == "nothing more was read: gigabytes in a row hold no record"
    assert "in a row are bad" in decoded(swollen(b"x" * 999 + b"\n", 99)).rejects[-1].reason


def test_one_record_turns_into_only_so_many(decoded, monkeypatch):
    monkeypatch.setattr(limits, "RECORD_PARTS", 10)
    monkeypatch.setattr(limits, "BATCH_REJECTS", 15)
    got = decoded(action(), traces(*[1] * 99), traces(*[1] * 99), "1", action(), action())
    assert "the rest were not read" in got.rejects[10].reason
    assert (len(got.events), len(got.rejects), got.skipped[NOT_KEPT]) == (3, 15, 8)


def test_rows_whose_quotes_never_close_are_cut_in_one_pass():
    """Tried from each line in turn, these would take hours."""
    rows = split_whole(b"ts,run,tool\n" + b'a","b\n' * 150_000 + b'"x"y\n1,r,bash\n')
    assert (len(rows), rows[-1].line, rows[-1].raw) == (150_003, 150_003, b"1,r,bash")


def test_a_resources_attributes_are_not_read_again_for_each_span(decoded):
    request = traces(*(span(span_id=f"{number:016x}") for number in range(3)))
    attributes = {"service.name": "r", "gen_ai.tool.call.result": "x" * MEGABYTE}
    pairs = [{"key": key, "value": {"stringValue": text}} for key, text in attributes.items()]
    request["resourceSpans"][0]["resource"] = {"attributes": pairs}
    assert [(each.run, each.output) for each in decoded(request).events] == [("r", None)] * 3
