"""A stop as a harness sees it. An agent may get to read this, so it tells of no alert or reason."""

from typing import TypedDict

from runwatch.store.readonly import plain
from runwatch.store.session import Row


class Offer(TypedDict):
    id: str
    run: str
    agent: str | None
    requested: str
    started_by: float


def offer_of(stop: Row) -> Offer:
    return Offer(
        id=stop["id"],
        run=stop["run"],
        agent=stop["agent"],
        requested=plain(stop["requested"]),
        started_by=stop["started_by"].timestamp(),
    )
