"""The routes by which a stop is asked for, fetched and confirmed."""

from collections.abc import Callable

from starlette.routing import Route

from runwatch.stopping.courier import Courier


def stop_routes(courier: Callable[[], Courier]) -> list[Route]:
    return []
