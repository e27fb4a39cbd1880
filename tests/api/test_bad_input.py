"""A real server with little memory. benchmarks/bad_input.py gives the time and memory taken."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.requests import Request

from runwatch.api import bodies
from runwatch.api.intake import IntakeRoutes
from runwatch.consumers.http import RefusedError
from tests.support.bombs import REFUSALS
from tests.support.events import action, agent, event
from tests.support.processes import INGEST


@pytest.mark.parametrize("name", REFUSALS)
def test_hostile_input_is_refused_with_its_reason(guarded, name):
    path, make, headers, status, reason = REFUSALS[name]
    answer = guarded.request("POST", path, headers=headers, data=make())
    assert (answer.status_code, reason in answer.text) == (status, True), answer.text


def test_many_at_once_are_refused_and_intake_goes_on(guarded):
    path, make, *_ = REFUSALS["4 GB of gzip"]
    body = make()[:200_000]
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda _: guarded.request("POST", path, data=body), range(4))
    assert {answer.status_code for answer in answers} == {413}
    assert guarded.post(action(tool="afterwards"))["accepted"] == 1
    assert "MemoryError" not in guarded.output()


def test_a_body_that_stalls_is_given_up(monkeypatch):
    monkeypatch.setattr(bodies, "TIMEOUT_S", 0.01)
    request = Request({"type": "http", "headers": []}, asyncio.Event().wait)
    with pytest.raises(RefusedError, match="to arrive") as refusal:
        asyncio.run(bodies.buffer_small_body(request))
    assert refusal.value.status == 408


def test_an_exporter_whose_body_stalls_is_asked_to_send_it_again(monkeypatch):
    monkeypatch.setattr(bodies, "TIMEOUT_S", 0.01)
    request = Request({"type": "http", "headers": []}, asyncio.Event().wait)
    answer = asyncio.run(IntakeRoutes(lambda: None).traces(request))
    assert (answer.status_code, answer.headers["retry-after"]) == (503, "1")


def test_the_http_source_is_held_to_its_types(guarded):
    receipt = event("heartbeat", sensor="s", stop="1", stop_state="confirmed")
    answer = guarded.post(action(tool="permitted"), agent(state="end"), receipt)
    assert (answer["accepted"], answer["rejected"]) == (1, 2)
    assert guarded.rows("SELECT source FROM rejects WHERE reason LIKE '%not send agent%'") == [
        ("http",)
    ]
    receipt_body = {"id": "1", "state": "confirmed"}
    refused = guarded.request("POST", "/api/v1/stops/receipts", INGEST, json=receipt_body)
    assert refused.status_code == 403
    assert "may not answer for a stop" in refused.text
