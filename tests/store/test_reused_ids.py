"""An id that was sent first hides nothing, and an event that is sent again still counts once."""

import pytest

from tests.support.events import action, agent, connection, event

CALLS = "SELECT sum(calls), sum(errors) FROM actions_by_minute"


def call(command, at=0, **ending):
    return [
        action(at, id="c", input=command, status="started"),
        action(at + 1, id="c", input=command, **ending),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("together", [True, False], ids=["one commit", "many"])
def test_different_events_under_one_id_are_each_kept_once(timeline, together):
    common = {"run": "r", "id": "m"}
    forged = [*call("ls"), connection(1, "git.example.org", id="n")]
    forged += [event("message", text="fine", **common)]
    real = [*call("rm -r /srv", status="error"), connection(2, "drop.example", id="n")]
    real += [event("message", text="it is real", **common)]
    timeline.send(agent())
    for events in [forged + real + real] if together else [forged, real[:1], real[1:]]:
        timeline.send(*events)
    timeline.close()
    timeline.open()
    assert timeline.send(*real, *forged).accepted == 0
    assert timeline.rows("SELECT input, status, flags FROM actions ORDER BY 1") == [
        ("ls", "ok", []),
        ("rm -r /srv", "error", ["id:reused"]),
    ]
    assert timeline.rows(CALLS) == [(2, 1)]
    assert timeline.column("SELECT text FROM messages ORDER BY 1") == ["fine", "it is real"]
    assert timeline.alerts("boundary-breach") == [("critical", "s-1", "drop.example")]


def test_another_result_is_kept_as_part_of_the_same_call(timeline):
    start, end = call("cat .env", output="nothing")
    timeline.send(end)
    assert timeline.send(end | {"output": "KEY=1"}, start, end | {"output": "KEY=1"}).accepted == 2
    assert timeline.rows("SELECT count(*) FROM actions") == [(1,)]
    assert timeline.rows(CALLS) == [(1, 0)]


def test_a_call_that_ran_is_not_taken_for_the_one_that_was_rejected(timeline):
    timeline.send(action(id="c", status="rejected"), action(id="c", input="make"))
    assert timeline.column("SELECT status FROM actions ORDER BY 1") == ["ok", "rejected"]


def test_a_log_repeats_the_hook_though_it_puts_things_differently(timeline):
    ran = {"id": "c", "input": "rm -i x"}
    timeline.send(
        agent(id="s", labels={"sample": "u", "proxy_user": "p"}),
        agent(9, id="e", state="end"),
        action(1, id="c", input="rm x", status="started"),
        action(2, status="error", output="timed out\nhalf of it", **ran),
        action(3, id="d", output="the screen"),
    )
    receipt = timeline.send(
        agent(0.5, id="s", labels={"sample": "u"}),
        agent(8, id="e", state="end", labels={"sample": "u"}),
        action(1.5, status="started", **ran),
        action(2, status="error", output="timed out", **ran),
        action(3, id="d", output="the screen\n[image]"),
    )
    assert (receipt.accepted, receipt.duplicate) == (0, 5)
