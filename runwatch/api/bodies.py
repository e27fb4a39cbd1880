"""Take a request's body within limits of size and time."""

import asyncio
from collections.abc import AsyncIterator

from starlette.requests import Request
from starlette.types import Message, Receive

from runwatch.consumers.formats.support.structure import is_too_deep
from runwatch.consumers.http import RefusedError
from runwatch.events import limits

# A body that has stalled holds memory, and so keeps other senders out.
TIMEOUT_S = 120

_FORM_TOO_LARGE = f"the request is larger than the limit of {limits.FORM_BYTES // 1024:,} KiB"


async def chunks_within(request: Request, most: int, too_large: str) -> AsyncIterator[bytes]:
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > most:
        raise RefusedError(413, too_large)
    size, chunks = 0, request.stream()
    deadline = asyncio.get_running_loop().time() + TIMEOUT_S
    while True:
        try:
            async with asyncio.timeout_at(deadline):
                chunk = await anext(chunks, b"")
        except TimeoutError:
            reason = f"the body took over {TIMEOUT_S} s to arrive; nothing was stored"
            raise RefusedError(408, reason) from None
        if not chunk:
            return
        if (size := size + len(chunk)) > most:
            raise RefusedError(413, too_large)
        yield chunk


async def buffer_small_body(request: Request) -> Receive:
    """Reads the whole of a small body, and gives it again to the route."""
    body = bytearray()
    async for chunk in chunks_within(request, limits.FORM_BYTES, _FORM_TOO_LARGE):
        body += chunk
    if is_too_deep(bytes(body)):
        raise RefusedError(400, f"the request is nested deeper than the limit of {limits.NESTING}")
    unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

    async def receive() -> Message:
        return unread.pop() if unread else await request.receive()

    return receive
