"""The routes by which events come in."""

import asyncio
import io
from collections.abc import AsyncIterator, Callable
from dataclasses import asdict
from typing import Any

import anyio.from_thread
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from runwatch import words
from runwatch.consumers.http import TOO_LARGE, RefusedError, decode_request
from runwatch.consumers.importing import import_stream
from runwatch.events import limits
from runwatch.monitor.monitor import Monitor
from runwatch.policy.sources import HTTP_SOURCE, IMPORT_SOURCE

# Bodies that are being received or decoded are not in the queue yet, but take memory all the same.
IN_FLIGHT_BYTES = 2 * limits.REQUEST_BYTES
DECODING_AT_ONCE = 2
RETRY_AFTER = {"Retry-After": "1"}


class IntakeRoutes:
    def __init__(self, monitor: Callable[[], Monitor]) -> None:
        self._monitor = monitor
        self._in_flight = 0
        self._decoding = asyncio.Semaphore(DECODING_AT_ONCE)

    async def events(self, request: Request) -> Response:
        monitor, body = self._monitor(), bytearray()
        try:
            await self._receive(request, body)
            async with self._decoding:
                _require_room(monitor.inbox.has_room(HTTP_SOURCE))
                encoding = request.headers.get("content-encoding", "")
                decoder = monitor.decoder(HTTP_SOURCE)
                batch = await run_in_threadpool(decode_request, bytes(body), encoding, decoder)
                _require_room(monitor.inbox.put(batch, timeout=0))
        except RefusedError as refusal:
            headers = RETRY_AFTER if refusal.status == 429 else None
            return JSONResponse({"error": str(refusal)}, refusal.status, headers)
        except ClientDisconnect:
            return Response(status_code=400)
        finally:
            self._in_flight -= len(body)
        try:
            receipt = await asyncio.shield(asyncio.wrap_future(batch.stored))
        except Exception as error:
            return _not_stored(error)
        return JSONResponse({k: v for k, v in asdict(receipt).items() if k != "complete"})

    async def import_file(self, request: Request) -> Response:
        """The body is a whole file of any size, stored as it arrives."""
        monitor, given = self._monitor(), request.query_params
        decoder = monitor.decoder(IMPORT_SOURCE, given.get("run"))
        upload, name = _Upload(request.stream()), given.get("name", "upload")
        try:
            receipt = await run_in_threadpool(import_stream, upload, name, decoder, monitor.inbox)
        except ClientDisconnect:
            return Response(status_code=400)
        except Exception as error:
            return _not_stored(error)
        while not monitor.writer.problem() and not await asyncio.wrap_future(
            monitor.writer.call(lambda: not monitor.writer.ledger.has_doubts)
        ):
            await asyncio.sleep(0.2)
        return JSONResponse(asdict(receipt))

    async def _receive(self, request: Request, body: bytearray) -> None:
        declared = request.headers.get("content-length", "")
        if declared.isdigit() and int(declared) > limits.REQUEST_BYTES:
            raise RefusedError(413, TOO_LARGE)
        async for chunk in request.stream():
            body += chunk
            self._in_flight += len(chunk)
            if len(body) > limits.REQUEST_BYTES:
                raise RefusedError(413, TOO_LARGE)
            _require_room(self._in_flight <= IN_FLIGHT_BYTES)


class _Upload(io.RawIOBase):
    """A request's body as a file, for a worker thread to read."""

    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        self._chunks = chunks
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._unread:
            self._unread = memoryview(anyio.from_thread.run(self._next))
        count = min(len(buffer), len(self._unread))
        buffer[:count], self._unread = self._unread[:count], self._unread[count:]
        return count

    async def _next(self) -> bytes:
        return await anext(self._chunks, b"")


def _require_room(has_room: bool) -> None:
    if not has_room:
        raise RefusedError(429, "the queue is full; nothing was stored, so send it again shortly")


def _not_stored(error: Exception) -> Response:
    reason = f"the database cannot be written, so send this again: {words.first_line(error)}"
    return JSONResponse({"error": reason}, 503, {"Retry-After": "5"})
