"""The routes behind `runwatch check --run`."""

import time
from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from runwatch.api.errors import refusal
from runwatch.boundaries.allowlist import needed_by
from runwatch.boundaries.assessment import Point
from runwatch.boundaries.readiness import awaits_a_sensor, launch_points
from runwatch.monitor.monitor import Monitor
from runwatch.store.archived import ArchivedError

_NO_RUN = {"error": "name the run, with ?run=NAME"}


def _awaits_a_sensor(monitor: Monitor, run: str) -> bool:
    with monitor.database.reading() as session:
        return awaits_a_sensor(session, run, datetime.now(UTC))


def boundary_routes(monitor: Callable[[], Monitor]) -> list[Route]:
    def launch(request: Request) -> Response:
        if not (run := request.query_params.get("run")):
            return JSONResponse(_NO_RUN, 400)
        while _awaits_a_sensor(monitor(), run):
            time.sleep(0.5)
        policy, trouble = monitor().policy, monitor().policy_error or monitor().pipeline_problem()
        with monitor().database.reading() as session:
            points = [
                Point("fail", "monitor", trouble) if trouble else Point("ok", "monitor", "serving"),
                *launch_points(session, policy, run, datetime.now(UTC)),
            ]
        answer = {
            "go": all(point.grade != "fail" for point in points),
            "policy": policy.fingerprint(),
            "points": monitor().redactor.throughout([asdict(point) for point in points]),
        }
        return JSONResponse(answer)

    def allowlist(request: Request) -> Response:
        if not (run := request.query_params.get("run")):
            return JSONResponse(_NO_RUN, 400)
        try:
            with monitor().database.reading() as session:
                lines = needed_by(session, run)
        except ArchivedError as error:
            return refusal(409, str(error))
        if lines is None:
            return refusal(404, f"no traffic of run {run} has been seen")
        return JSONResponse({"lines": monitor().redactor.throughout(lines)})

    return [Route("/api/v1/boundary", launch), Route("/api/v1/boundary/allowlist", allowlist)]
