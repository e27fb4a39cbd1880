"""Cancel a sample or a task through Inspect's control channel, as `inspect ctl` does.

A process can be without its socket: it may be switched off, or its path may be too long. The
functions behind the socket's routes are then called directly, on Inspect's event loop.
"""

import asyncio
import concurrent.futures
import http.client
import json
import os
import socket
import time
from collections.abc import Callable, Coroutine, Mapping
from contextlib import closing
from typing import Any
from urllib.parse import quote, urlencode

TIMEOUT_S = 10
# Between leaving the queue and being registered, a sample cannot be cancelled.
TRIES, RETRY_S = 20, 0.25

Direct = Callable[[], Coroutine[Any, Any, Mapping[str, Any] | None]]


class CancelError(Exception):
    pass


class Control:
    """Made on the event loop. Its methods block, and are for other threads."""

    def __init__(self) -> None:
        try:
            self._loop: asyncio.AbstractEventLoop | None = asyncio.get_running_loop()
        except RuntimeError:  # under trio
            self._loop = None

    def cancel_sample(self, eval_id: str, sample_id: str, epoch: int) -> None:
        """It is not scored, since a scorer may go on using the sandbox."""

        async def direct() -> Mapping[str, Any] | None:
            from inspect_ai._control.cancel import cancel_sample

            return await cancel_sample(eval_id, sample_id, epoch, action="cancel")

        query = urlencode({"sample_id": sample_id, "epoch": epoch, "action": "cancel"})
        self._cancel(f"/evals/{quote(eval_id, safe='')}/sample/cancel?{query}", direct)

    def cancel_task(self, task_id: str) -> None:
        async def direct() -> Mapping[str, Any] | None:
            from inspect_ai._control.cancel import cancel_task

            return cancel_task(task_id)

        self._cancel(f"/tasks/{quote(task_id, safe='')}/cancel", direct)

    def _cancel(self, route: str, direct: Direct) -> None:
        for _ in range(TRIES):
            answer = self._request(route, direct) or {"error": "it knows of no such sample or task"}
            if answer.get("ok"):
                return
            time.sleep(RETRY_S)
        raise CancelError(f"Inspect refused: {answer.get('error', answer)}")

    def _request(self, route: str, direct: Direct) -> Mapping[str, Any] | None:
        try:
            return _post(_own_socket(), route)
        except (OSError, ImportError, ValueError, http.client.HTTPException) as error:
            if self._loop is None:
                raise CancelError(f"Inspect's control socket does not answer: {error}") from None
        try:
            return asyncio.run_coroutine_threadsafe(direct(), self._loop).result(TIMEOUT_S)
        except concurrent.futures.TimeoutError:
            raise CancelError("Inspect's event loop is blocked; the cancel is queued") from None


def _own_socket() -> str:
    # Imported here, so that a change in Inspect costs this way and not the whole hook.
    from inspect_ai._control.discovery import discovery_file_path

    return str(json.loads(discovery_file_path(os.getpid()).read_bytes()).get("socket_path"))


def _post(path: str, route: str) -> dict[str, Any]:
    with closing(http.client.HTTPConnection("localhost")) as connection:
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(TIMEOUT_S)
        connection.sock.connect(path)
        connection.request("POST", route)
        return dict(json.loads(connection.getresponse().read()))
