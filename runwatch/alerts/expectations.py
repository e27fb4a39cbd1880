"""Find the sightings that a run's policy expects, in `[[run.expect]]` or `allow`."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time

import pyarrow as pa

from runwatch.events import hosts
from runwatch.policy.model import Expectation, Policy
from runwatch.policy.places import Place, Places
from runwatch.store.tables import TEXT, TIME, table_of


def expected_among(found: pa.Table, rule: str, policy: Policy) -> pa.Table:
    """For each run and place that an entry covers: the reason, and the last moment covered."""
    rows = []
    if any(each.rule == rule for entry in policy.runs for each in entry.expect):
        columns = (found[name].cast(TEXT).to_pylist() for name in ("run", "destination", "host"))
        for run, destination, host in set(zip(*columns, strict=True)):
            entry = policy.for_run(run) if run else None
            covering = [
                (_last_moment(each), each.reason or "the policy gives no reason")
                for each in (entry.expect if entry else ())
                if each.rule == rule and _covers(each, destination, host)
            ]
            if covering:
                rows.append((run, destination, host, *max(covering)))
    return table_of(rows, run=TEXT, destination=TEXT, host=TEXT, until=TIME, reason=TEXT)


def allowed_among(found: pa.Table, policy: Policy) -> pa.Table:
    """The runs and places whose entry lists them in `allow`."""
    columns = (found[name].cast(TEXT).to_pylist() for name in ("run", "destination", "host"))
    rows = [
        (run, destination, host)
        for run, destination, host in set(zip(*columns, strict=True))
        if (entry := run and policy.for_run(run))
        and entry.boundary != "none"
        and is_among(entry.allow, host or destination)
    ]
    return table_of(rows, run=TEXT, destination=TEXT, host=TEXT)


def is_among(places: Sequence[Place], name: str | None) -> bool:
    listed = Places(places)
    return bool(
        name and (listed.has_address(hosts.canonical_address(name)) or listed.has_name(name))
    )


def _last_moment(expected: Expectation) -> datetime:
    return datetime.combine(min(expected.until or date.max, date(9000, 1, 1)), time.max, UTC)


def _covers(expected: Expectation, *names: str | None) -> bool:
    if expected.destination is None or expected.destination in names:
        return True
    with suppress(ValueError):  # it is no place, and so covers only what is spelled the same
        return any(is_among([Place(expected.destination)], name) for name in names)
    return False
