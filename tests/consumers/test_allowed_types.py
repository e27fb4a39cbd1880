import pytest

from runwatch.consumers.decoder import Decoder
from runwatch.consumers.http import decode_request
from runwatch.policy.model import SourceSettings
from tests.support.events import START, action, agent, connection, event
from tests.support.logs import span, squid, traces, zeek_conn
from tests.support.processes import lines

RECEIPT = event("heartbeat", sensor="s", stop="1", stop_state="confirmed")


def read(records, *types):
    batch = decode_request(lines(records), "", Decoder(SourceSettings(name="feed", types=types)))
    return [each.type for each in batch.events], [each.reason for each in batch.rejects]


@pytest.mark.parametrize(
    ("record", "kind"),
    [
        (action(), "action"),
        (connection(host="a.example"), "network"),
        (zeek_conn(), "network"),
        (squid().encode(), "network"),
        (traces(span()), "action"),
        ({"TYPE": " Run", "ts": START, "run": "r", "state": "end"}, "run"),
        ({"message": lines([agent()]).decode()}, "agent"),
        (event("heartbeat", sensor="s"), "heartbeat"),
        (event("gap", lost=1), "gap"),
    ],
)
def test_only_the_listed_types_are_stored(record, kind):
    twice = [record, record]  # the second may take a fast path
    assert read(twice, "finding", kind) == read(twice) == ([kind, kind], [])
    stored, reasons = read(twice, "finding", "probe")
    assert (stored, len(reasons)) == ([], 2)
    assert reasons[1].endswith(f"may not send {kind} events: its types are finding, probe")


def test_a_receipt_takes_the_right_to_say_that_an_agent_ended():
    assert read([RECEIPT], "heartbeat", "agent") == (["heartbeat"], [])
    assert read([RECEIPT], "heartbeat") == (
        [],
        ["this source may not answer for a stop: its types are heartbeat, without agent"],
    )
