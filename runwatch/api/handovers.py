"""The routes that write, fetch and accept handovers."""

from collections.abc import Callable

from starlette.routing import Route

from runwatch.handover.schedule import Schedule


def handover_routes(schedule: Callable[[], Schedule]) -> list[Route]:
    return []
