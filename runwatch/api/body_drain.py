"""Let a sender finish a body that was answered early, so that it gets to read the answer.

A socket that is closed with bytes unread is reset, and the reset destroys the answer on its way
(RFC 9112, section 9.6). The web server closes as soon as an answer ends, so the end is held back.
"""

import asyncio
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# A sender is cut off after this long in all, or this long without a byte.
LONGEST_S = 30
QUIET_S = 5


class DrainBody:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not _has_body(scope):
            await self._app(scope, receive, send)
            return
        arriving = True

        async def receive_noting_the_end() -> Message:
            nonlocal arriving
            message = await receive()
            arriving = message.get("more_body", False)
            return message

        async def send_lingering(message: Message) -> None:
            is_last = message["type"] == "http.response.body" and not message.get("more_body")
            if is_last and arriving:
                await send({**message, "more_body": True})
                await _discard_body(receive)
                message = {"type": "http.response.body"}
            await send(message)

        await self._app(scope, receive_noting_the_end, send_lingering)


def _has_body(scope: Scope) -> bool:
    headers = Headers(scope=scope)
    return "transfer-encoding" in headers or headers.get("content-length", "0") != "0"


async def _discard_body(receive: Receive) -> None:
    now = asyncio.get_running_loop().time
    deadline = now() + LONGEST_S
    with suppress(TimeoutError):
        while now() < deadline:
            async with asyncio.timeout(QUIET_S):
                if not (await receive()).get("more_body"):
                    return
