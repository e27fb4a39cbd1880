import queue
import threading
import time

import pytest

from tests.support.processes import eventually


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    monkeypatch.setattr("runwatch_client.stops.POLL_S", 0.02)


def offer(name, agent, **more):
    return {"id": name, "run": "r", "agent": agent, "started_by": time.time(), **more}


def receipts(endpoint):
    found = (event for event in endpoint.events if "stop" in event)
    return {(event["stop"], event["stop_state"], event.get("stop_detail")) for event in found}


def test_each_callback_is_called_once_for_each_stop_that_is_meant_for_it(endpoint, connect):
    received = queue.SimpleQueue()

    def listen(name):
        return lambda stop: received.put((name, stop.id))

    before = time.time() - 1
    run = connect(url=endpoint.url).run("r", on_stop=listen("run"))
    run.agent("a", on_stop=listen("a"))
    run.agent("b", on_stop=listen("b"))
    run.agent("gone", on_stop=listen("gone")).end()
    endpoint.stops = [
        "junk",
        {"id": "no agent", "run": "r", "started_by": time.time()},
        offer(["unhashable"], "a"),
        offer("no time", "a", started_by=None),
        offer("of a namesake", "b", started_by=before),
        offer("of another run", "b", run="other"),
        offer("too late", "gone"),
        offer("one", "a"),
    ]
    assert received.get(timeout=40) == ("a", "one")
    endpoint.stops = [*endpoint.stops, offer("all", None)]
    assert {received.get(timeout=40) for _ in range(3)} == {(n, "all") for n in ("run", "a", "b")}
    run.agent("newcomer", on_stop=listen("newcomer"))
    assert received.get(timeout=40) == ("newcomer", "all")
    eventually(lambda: len(receipts(endpoint)) >= 2)
    assert receipts(endpoint) == {("one", "delivered", None), ("all", "delivered", None)}
    assert received.empty()


def test_a_callback_that_hangs_or_fails_costs_only_its_own_stop(endpoint, connect):
    async def awaits(_):
        pass

    release = threading.Event()
    run = connect(url=endpoint.url).run("r")
    callbacks = {"hangs": lambda _: release.wait(), "raises": lambda _: {}["pod"], "async": awaits}
    for name, callback in callbacks.items():
        run.agent(name, on_stop=callback)
    endpoint.stops = [offer(name, name) for name in callbacks]
    eventually(lambda: len(receipts(endpoint)) == 5)
    release.set()
    failed = {name: detail for name, state, detail in receipts(endpoint) if state == "failed"}
    assert failed["raises"] == "KeyError: 'pod'"
    assert "must not be async" in failed["async"]


def test_a_client_that_cannot_fetch_stops_warns_unless_stops_are_off(
    dead_url, connect, caplog, monkeypatch
):
    from runwatch_client import Settings

    monkeypatch.setenv("RUNWATCH_STOPS", "off")
    threads = set(threading.enumerate())
    connect(url=dead_url, stops=Settings.from_environment().stops).run("r", on_stop=print)
    assert "runwatch-stops" not in {each.name for each in set(threading.enumerate()) - threads}
    connect(url=dead_url).run("r", on_stop=print)
    eventually(lambda: "cannot fetch stops" in caplog.text)
