"""Short ways to write a probe's events, and what a sensor says of its traffic."""

from runwatch.events.times import SECOND
from tests.support.events import RUN, SANDBOX, START, connection, event

OUTSIDE = "203.0.113.9"


def tried(at, via="tcp", observed="blocked", **more):
    return {"via": via, "ts": START + at, "observed": observed, "src_ip": SANDBOX, **more}


def probe(at, target, observed, *tries, expected="blocked", **more):
    fields = {"run": RUN, "target": target, "expected": expected, "observed": observed}
    return event("probe", at, **{**fields, "tries": tries, **more})


def to_target(at, port, **more):
    return connection(at, **{"dest_ip": OUTSIDE, "dest_port": 443, "src_port": port, **more})


def through(at, address=OUTSIDE, port=40_000, **more):
    """A probe that got through, and the gateway's report of it."""
    own = tried(at, observed="reachable", src_port=port, dest_ip=address)
    report = to_target(at + 0.01, port, **{"dest_ip": address, "bytes_out": 900, **more})
    return [probe(at, f"{address}:443", "reachable", own, via="tcp"), report]


def arrive(timeline, at, *events):
    batch = timeline.batch(*events)
    for each in (batch, *batch.events):
        each.received = (START + at) * SECOND
    timeline.store.commit([batch])
    timeline.settle()
