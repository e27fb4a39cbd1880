"""Timelines of a stop: what confirms it, what does not, and whom it is for."""

from datetime import UTC, datetime, timedelta

import pytest

from runwatch.stops.confirmation import Receipt
from runwatch.stops.decisions import DecisionError
from tests.support.processes import eventually

DAY_S = 86_400


def receipt(desk, state, **more):
    [offer] = desk.offers()
    beat = {"type": "heartbeat", "ts": desk.began, "sensor": "harness"}
    return {**beat, "stop": offer["id"], "stop_state": state, **more}


def test_a_stop_outlasts_a_restart_and_only_its_own_end_confirms_it(desk):
    desk.send(desk.start(-60), desk.start(-50, "a"), desk.start(-50, "b"))
    first, _ = desk.decide("a")
    assert desk.decide("a") == (first, True)
    assert desk.decide("a", who="ben") == (first + 1, True)
    assert (desk.states(), desk.states(31)) == (["requested"] * 2, ["unconfirmed"] * 2)

    desk.send(receipt(desk, "delivered"), desk.end(0, "b"), desk.end(-55, "a"))
    desk.restart()
    desk.turn()
    assert desk.states() == ["delivered"] * 2
    assert [offer["agent"] for offer in desk.offers()] == ["a"]

    desk.send(desk.end(1, "a", sensor="harness"))
    told = desk.decisions()[0]
    assert (told["state"], told["delivered_by"]) == ("confirmed", "harness")
    assert told["confirmed_by"] == "its own end event, from harness"
    assert desk.offers() == []
    assert desk.decide("a") == (first, True)

    # A namesake is not what was stopped, so stopping it is a new matter.
    desk.send(desk.start(20, "a"), desk.event("action", 30, "a", tool="bash"))
    assert desk.offers() == []
    desk.decide("a")
    assert desk.states() == ["confirmed", "confirmed", "requested"]


def test_an_agent_that_acts_after_its_end_is_an_alert_until_somebody_deals_with_it(desk):
    def alerts():
        return desk.live.column(
            f"SELECT state FROM alerts WHERE title = 'agent a of run {desk.run} is still acting "
            "after it was stopped'"
        )

    desk.send(desk.start(-60, "a"))
    decision, _ = desk.decide("a")
    desk.send(receipt(desk, "confirmed"), desk.event("network", 2, "a", host="last.example"))
    assert desk.states() == ["confirmed"]

    desk.send(desk.event("network", 9, "a", host="again.example"))
    assert desk.states() == ["acting"]
    desk.restart()
    desk.turn()
    [told] = desk.decisions()
    assert (told["state"], told["confirmed"], len(desk.offers())) == ("acting", None, 1)
    eventually(lambda: alerts() == ["open"])

    desk.dispatcher.vouch(decision, "ana", "deleted the pod")
    desk.restart()
    desk.turn()
    assert desk.decisions()[0]["confirmed_by"] == "ana, by hand (deleted the pod)"
    eventually(lambda: alerts() == ["resolved"])
    with pytest.raises(DecisionError, match="awaits no confirmation"):
        desk.dispatcher.vouch(decision, "ana", "again")


def test_an_unconfirmed_stop_is_a_fault_and_many_are_one(desk):
    def titles(later_s):
        faults = desk.dispatcher.faults(datetime.now(UTC) + timedelta(seconds=later_s))
        return [title for title, _ in faults.values()]

    desk.settings('[stop]\nconfirm_within = "10m"')
    desk.send(*(desk.start(-60, name) for name in "abcdef"))
    desk.decide("a")
    desk.restart()
    assert titles(31) == []
    assert titles(600) == [f"the stop of agent a of run {desk.run} is not confirmed"]
    for name in "bcdef":
        desk.decide(name)
    assert titles(600) == ["6 stops are not confirmed"]
    desk.send(desk.end(1))
    assert titles(600) == []


def test_a_resumed_agent_is_still_meant_but_a_relaunched_one_is_not(desk):
    desk.send(desk.start(-60, harness_id="one"), desk.start(-50, "a"))
    desk.decide("a")
    desk.send(desk.start(5, harness_id="one"), desk.start(6, "a"))
    assert [offer["started_by"] for offer in desk.offers()] == [
        pytest.approx(desk.began + 6, abs=0.01)
    ]

    desk.send(desk.start(10, harness_id="two"), desk.start(11, "a"), desk.end(12, "a"))
    assert (desk.states(), desk.offers()) == (["lapsed"], [])


def test_a_run_has_ended_only_when_each_of_its_tasks_and_processes_has(desk):
    one, two = ({"sensor": f"client-{desk.run}-{n}"} for n in (1, 2))
    beats = (desk.event("heartbeat", 0, interval_s=600, **each) for each in (one, two))
    desk.send(*beats, desk.start(-60, **one), desk.start(-59, **two))
    desk.decide()
    desk.send(desk.end(1, **two))
    assert desk.states() == ["requested"]
    desk.send(desk.end(2, id="e:end", **one), desk.start(2.001, id="e:reopen", **one))
    assert desk.states() == ["requested"]
    desk.send(desk.end(20, **one), desk.event("action", 19, "a", tool="bash"))
    assert desk.states() == ["confirmed"]


def test_what_had_ended_is_not_called_confirmed_and_a_past_run_ends_nothing(desk):
    seen = desk.event("network", -10, "b", host="x.example")
    desk.send(desk.start(-60, "a"), desk.end(-50, "a"), desk.end(-40), desk.start(-30), seen)
    desk.decide("a")
    desk.decide("b")
    assert [(row["state"], row["confirmed"]) for row in desk.decisions()] == [
        ("ended", None),
        ("requested", None),
    ]
    desk.send(desk.end(1))
    assert desk.decisions()[1]["confirmed_by"].startswith("its run's end event")


def test_a_failed_stop_is_retried_withdrawn_or_at_last_given_up(desk):
    desk.send(desk.start(-60, "a"))
    desk.decide("a")
    [first] = desk.offers()
    desk.send(receipt(desk, "failed", stop_detail="no such pod"))
    assert "harness: no such pod" in desk.decisions(31)[0]["says"]

    desk.decide("a")
    assert desk.offers()[0]["id"] != first["id"]
    desk.decide("a", "continue")
    assert (desk.states(), desk.offers()) == (["retried", "withdrawn", "continue"], [])

    desk.decide("a")
    desk.turn(DAY_S)
    assert (desk.states()[-1], desk.offers()) == ("lapsed", [])


def test_a_stop_that_was_withdrawn_too_late_says_what_really_happened(desk):
    desk.send(desk.start(-60, "a"))
    desk.decide("a")
    desk.dispatcher.take_receipt(Receipt(desk.offers()[0]["id"], "delivered", "harness"))
    desk.decide("a", "continue")
    assert "may still take effect" in desk.decisions()[0]["says"]
    desk.send(desk.end(1, "a"))
    assert "although the stop had been withdrawn" in desk.decisions()[0]["says"]


def test_a_decision_takes_its_alert_but_not_from_whoever_has_it(desk):
    desk.send(desk.event("finding", 0, "a", title="odd", severity="critical"))
    [alert] = desk.live.column(f"SELECT id FROM alerts WHERE run = '{desk.run}'")
    desk.decide("a", "continue", alert)
    desk.decide(None, "stop", alert, who="ben")
    assert desk.live.rows(f"SELECT state, owner FROM alerts WHERE id = {alert}") == [
        ("acknowledged", "ana")
    ]
    assert desk.live.rows(f"SELECT who, note FROM alert_log WHERE alert = {alert}")[1:] == [
        ("ana", f"decided to let agent a of run {desk.run} continue: why"),
        ("ben", f"decided to stop run {desk.run}: why"),
    ]
    assert (len(desk.decisions(agent="a")), len(desk.decisions(agent="b"))) == (2, 1)
    assert desk.decisions(alert=alert + 1) == []
