"""Ids, calls and flows are found again however far back they lie, and after a restart."""

import pytest

from runwatch.store import block_index
from tests.support.events import action, connection, event


@pytest.mark.slow
@pytest.mark.parametrize("restart", [False, True])
def test_what_was_stored_long_ago_is_still_recognised(timeline, monkeypatch, restart):
    monkeypatch.setattr(block_index, "BLOCK_BITS", 1)
    monkeypatch.setattr(block_index, "SHORTEST_GAP", 1)
    filler = [event("heartbeat", n, sensor="tap") for n in range(20)]
    flow = {"host": "a.example", "flow": "f"}
    timeline.send(action(0, id="a", status="started"), connection(0, bytes_out=100, **flow))
    timeline.send(*filler, action(130, id="b", status="error"), *filler, action(1, id="c"), *filler)
    if restart:
        timeline.close()
        timeline.open()
    receipt = timeline.send(
        action(9_000, id="a", status="started"),
        action(9_000, id="c"),
        action(70, id="a"),
        action(61, id="b", status="started"),
        connection(9_000, bytes_out=150, **flow),
    )
    assert (receipt.accepted, receipt.duplicate) == (3, 2)
    by_minute = timeline.rows("SELECT calls, errors FROM actions_by_minute ORDER BY minute")
    assert by_minute == [(2, 0), (1, 0), (0, 1)]
    assert timeline.rows("SELECT sum(bytes_out), sum(connections) FROM egress") == [(150, 1)]
