"""Go or no-go, before a run is launched."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

from runwatch import words
from runwatch.boundaries.assessment import Point, points_of
from runwatch.boundaries.record import MOST_ROWS, records_of
from runwatch.policy.model import Policy
from runwatch.policy.notices import nobody_notified
from runwatch.store.session import Session

REPORTS_WITHIN = timedelta(seconds=20)


def awaits_sensor(session: Session, run: str, now: datetime) -> bool:
    """A sensor reports a probe's traffic some seconds after the probe's own events may come."""
    tests = session.records("boundaries/probes", now=now, rows=MOST_ROWS)
    return any(t["run"] == run and t["unseen"] and now - t["ts"] < REPORTS_WITHIN for t in tests)


def not_serving(database: Path) -> Point:
    advice = "start `runwatch serve`, or give --url"
    return Point("fail", "monitor", f"none is serving {database}; {advice}")


def launch_points(session: Session, policy: Policy, run: str, now: datetime) -> Iterator[Point]:
    entry = policy.for_run(run)
    record = next((r for r in records_of(session, policy, now) if r.entry is entry), None)
    if record is None:
        yield Point("fail", "policy", f"no [[run]] entry matches {run}, so nothing is a breach")
        return
    changed = f", changed {words.ago(record.changes[0].applied, now)}" if record.changes else ""
    yield Point("ok", "policy", f"entry {record.entry.match}, hash {policy.fingerprint()}{changed}")
    yield from points_of(record, now, run)
    if notice := nobody_notified(policy):
        yield Point("note", "paging", notice)
