"""Archive, restore and back up through the server that holds the database.

Each can outlast any request, so it is a job that the caller asks after. No caller names a path.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from datetime import UTC, datetime
from functools import partial
from typing import Any

import msgspec
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

from runwatch.api.errors import refusal
from runwatch.archive import selection
from runwatch.archive.maintenance import Maintenance
from runwatch.archive.verification import verify
from runwatch.store.database import StoreError
from runwatch.store.readonly import plain

PATIENCE_S = 20

_Work = Callable[[str], object]


def archive_routes(maintenance: Callable[[], Maintenance]) -> list[Route]:
    def starting(plan: Callable[[Maintenance, bytes], _Work]) -> Callable[[Request], Any]:
        async def start(request: Request) -> Response:
            try:
                work = plan(maintenance(), await request.body() or b"{}")
            except (msgspec.MsgspecError, UnicodeDecodeError) as error:
                return refusal(400, f"the request is not understood: {error}")
            job = maintenance().begin(work)
            return await _told(job, maintenance().jobs[job])

        return start

    async def progress(request: Request) -> Response:
        job = request.path_params["job"]
        if outcome := maintenance().jobs.get(job):
            return await _told(job, outcome)
        return refusal(404, "there is no such job; the server may have restarted, so ask again")

    def fetch(request: Request) -> Response:
        job = request.path_params["job"]
        if job not in maintenance().jobs or not (path := maintenance().backup_path(job)).is_file():
            return refusal(404, "there is no such backup; each can be fetched once")
        return FileResponse(path, background=BackgroundTask(path.unlink, missing_ok=True))

    def listed(_: Request) -> Response:
        with maintenance().monitor.database.reading() as session:
            return JSONResponse(plain(session.records("archive/listed")))

    return [
        Route("/api/v1/archive", listed, methods=["GET"]),
        Route("/api/v1/archive", starting(_archiving), methods=["POST"]),
        Route("/api/v1/archive/verify", starting(_verifying), methods=["POST"]),
        Route("/api/v1/restore", starting(_restoring), methods=["POST"]),
        Route("/api/v1/backup", starting(lambda keeper, _: keeper.back_up), methods=["POST"]),
        Route("/api/v1/backup/{job}", fetch),
        Route("/api/v1/jobs/{job}", progress),
    ]


def _archiving(maintenance: Maintenance, body: bytes) -> _Work:
    return partial(_archive, maintenance, msgspec.json.decode(body, type=selection.Request))


def _archive(maintenance: Maintenance, asked: selection.Request, _job: str) -> object:
    if not asked.dry_run:
        return maintenance.archiver.archive(asked, datetime.now(UTC))
    with maintenance.monitor.database.reading() as session:
        return selection.dry_run(session, asked, str(maintenance.folder), datetime.now(UTC))


def _verifying(maintenance: Maintenance, _body: bytes) -> _Work:
    return lambda _job: verify(maintenance.monitor.database, maintenance.folder)


def _restoring(maintenance: Maintenance, body: bytes) -> _Work:
    asked = msgspec.json.decode(body, type=selection.Return)
    return lambda _job: maintenance.archiver.restore(asked, datetime.now(UTC))


async def _told(job: str, outcome: Future[Any]) -> Response:
    loop = asyncio.get_running_loop()
    deadline = loop.time() + PATIENCE_S
    while not outcome.done() and loop.time() < deadline:
        await asyncio.sleep(0.05)
    if not outcome.done():
        return JSONResponse({"job": job, "done": False}, 202)
    if error := outcome.exception():
        return refusal(409 if isinstance(error, StoreError) else 500, str(error))
    return JSONResponse({"job": job, "done": True, "result": msgspec.to_builtins(outcome.result())})
