"""A refusal reaches a sender that is still sending, on a connection that is then closed."""

import asyncio

import pytest
from runwatch_client.transports import UnavailableError
from runwatch_client.transports.http import HttpTransport
from starlette.responses import Response

from runwatch.api import body_drain
from runwatch.events.limits import MEGABYTE
from tests.support.bombs import EVENTS, chunked
from tests.support.processes import INGEST, OPERATOR


def headers_with(token):
    return {"Authorization": f"Bearer {token}", "Connection": "close"}


@pytest.mark.parametrize(
    ("path", "token", "make", "status", "reason"),
    [
        ("/api/v1/query", OPERATOR, lambda: chunked(66), 413, b"1,024 KiB"),
        (EVENTS, INGEST, lambda: bytes(66 * MEGABYTE), 413, b"limit of 64 MB"),
        ("/api/v1/import", INGEST, lambda: chunked(66), 403, b"only sends events"),
    ],
    ids=["partly read", "unread, with a length", "unread, in chunks"],
)
def test_the_reason_is_read_after_the_whole_body(guarded, path, token, make, status, reason):
    with guarded.connection() as connection:
        connection.request("POST", path, make(), headers_with(token))
        answer = connection.getresponse()
        assert (answer.status, reason in answer.read()) == (status, True)


def test_the_reason_does_not_wait_for_the_body(guarded):
    waiting = {"Content-Length": str(66 * MEGABYTE), "Expect": "100-continue"}
    with guarded.connection() as connection:
        connection.request("POST", EVENTS, headers=headers_with(INGEST) | waiting)
        answer = connection.getresponse()
        assert (answer.status, b"limit of 64 MB" in answer.read()) == (413, True)


def test_the_client_does_not_take_a_wrong_token_for_too_large_a_batch(guarded):
    with pytest.raises(UnavailableError, match="check RUNWATCH_INGEST_TOKEN"):
        HttpTransport(guarded.url, "wrong").send([bytes(32 * MEGABYTE)])


async def endless():
    await asyncio.sleep(0)
    return {"type": "http.request", "body": b"x", "more_body": True}


async def stalled():
    await asyncio.Event().wait()


@pytest.mark.parametrize(("limit", "receive"), [("LONGEST_S", endless), ("QUIET_S", stalled)])
def test_a_sender_that_never_finishes_is_cut_off(monkeypatch, limit, receive):
    for name in ("LONGEST_S", "QUIET_S"):
        monkeypatch.setattr(body_drain, name, 0.01 if name == limit else 3_600)
    scope, sent = {"type": "http", "headers": [(b"transfer-encoding", b"chunked")]}, []

    async def send(message):
        sent.append((message.get("body"), message.get("more_body")))

    app = body_drain.DrainBody(Response("no", 401))
    asyncio.run(asyncio.wait_for(app(scope, receive, send), 40))
    assert sent[1:] == [(b"no", True), (None, None)]
