"""The synthetic harness carries out stops, so that the demo's buttons do what real ones would."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from runwatch.demo.cast import RUN, Cue
from runwatch.stops.offers import Offer

Offers = Callable[[], Sequence[Offer]]


def obeying(cues: Iterable[Cue], offers: Offers) -> Iterator[Cue]:
    stopped: set[str | None] = set()
    holders: dict[str, str] = {}  # addresses are reused
    for cue in cues:
        for offer in offers():
            if offer["agent"] not in stopped:
                stopped.add(offer["agent"])
                yield from (Cue(cue.at, "actions", event) for event in _carried_out(offer))
        event = cue.event
        holders |= dict.fromkeys(event.get("ips", ()), event.get("agent", ""))
        whose = event.get("agent") or holders.get(event.get("src_ip", ""), "")
        if event["type"] == "heartbeat" or not stopped & {None, whose}:
            yield cue


def _carried_out(offer: Offer) -> Iterator[dict[str, object]]:
    yield {"type": "heartbeat", "run": RUN, "stop": offer["id"], "stop_state": "delivered"}
    if offer["agent"] is None:
        yield {"type": "run", "run": RUN, "state": "end"}
    else:
        yield {"type": "agent", "run": RUN, "agent": offer["agent"], "state": "end"}
