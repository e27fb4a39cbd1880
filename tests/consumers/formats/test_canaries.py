"""Canaries, on the ways in that read many records at once or keep only part of one."""

from runwatch.consumers.decoder import Decoder
from runwatch.consumers.lines import LineReader
from runwatch.policy.model import SourceSettings
from tests.support.events import action
from tests.support.logs import zeek
from tests.support.processes import lines

TOKEN = "rwc_7f3a9c1e5b2d"


def marks(records):
    decoder = Decoder(SourceSettings(name="feed"), lambda: {"key": TOKEN})
    events = LineReader(decoder, "log").read(lines(records), final=True).events
    assert len(events) == len(records)
    return {index: event.canaries for index, event in enumerate(events) if event.canaries}


def test_one_among_many_clean_records_is_found():
    records = [action(n, input="ls") for n in range(300)]
    records[130] = action(input=f"echo {TOKEN.encode().hex()}")
    assert marks(records) == {130: ["input:key"]}


def test_one_in_a_header_that_no_event_keeps_is_found():
    request = {"method": "GET", "host": "a.example", "uri": "/", "trans_depth": 1}
    records = [
        zeek(uid=f"C{n}", user_agent=agent, **request) for n, agent in enumerate(("x", TOKEN))
    ]
    assert marks(records) == {1: ["record:key"]}
