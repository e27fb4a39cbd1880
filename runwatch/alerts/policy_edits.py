"""Tell a policy edit that allows something from one that merely stops covering it.

A mistyped `match` or network takes a run's boundary away, and the rules then see no breach. That
must not close a critical.
"""

import pyarrow as pa

from runwatch.alerts.expectations import is_among
from runwatch.policy.model import Policy, RunPolicy, as_json
from runwatch.store.commit import parsed_policy, stored_policy
from runwatch.store.session import Row, Session

DISPROVED = "a late fact disproved it"


def kept_criticals(session: Session, rule: str, found: pa.Table | None) -> list[int]:
    """The digests of the critical sightings that stay, although the rule no longer gives them."""
    if not session.value("alerts/any_older_critical", rule=rule):
        return []
    rows = session.records("alerts/under_older_policy", rule=rule)
    fresh = (
        found.select(["key", "agent", "first_ts", "severity", "count"]) if rows and found else None
    )
    given = {_identity(row) for row in fresh.to_pylist() if row["count"] > 0} if fresh else set()
    policy = stored_policy(session)
    return [
        row["digest"]
        for row in rows
        if _identity(row) not in given
        and _lost_its_boundary(row, parsed_policy(row["boundaries"]), policy)
    ]


def why_withdrawn(session: Session, alert: int, run: str | None) -> str:
    then, now = parsed_policy(session.value("alerts/policy_of", id=alert)), stored_policy(session)
    if _settings_for(run, then) == _settings_for(run, now):
        return DISPROVED
    entry = now.for_run(run) if run else None
    where = f': see the entry with match = "{entry.match}"' if entry else ""
    return f"the policy was changed, and now allows it{where}"


def _identity(sighting: Row) -> tuple[object, ...]:
    """A sighting that has grown has another digest, but the same of these."""
    return sighting["key"], sighting["agent"], sighting["first_ts"], sighting["severity"]


def _lost_its_boundary(sighting: Row, then: Policy, now: Policy) -> bool:
    run, place = sighting["run"], sighting["host"] or sighting["destination"]
    old, new = (then.for_run(run), now.for_run(run)) if run else (None, None)
    allowed = [each for service in now.services for each in service.hosts]
    if new:
        allowed += [*new.targets, *new.networks, *(new.allow if new.boundary != "none" else ())]
    if is_among(allowed, place):
        return False
    # An entry that was written for the run since is deliberate. One that it fell through to is not.
    others = {entry.match for entry in then.runs if entry is not old}
    has_lost_its_entry = old is not None and (new is None or new.match in others)
    return has_lost_its_entry or not _senders(run, then) <= _senders(run, now)


def _senders(run: str | None, policy: Policy) -> set[str]:
    """The places by which traffic is known to be this run's, or with no run, anyone's."""
    entries = _entries(run, policy)
    services = () if run else policy.services
    places = [*(entry.networks for entry in entries), *(each.hosts for each in services)]
    return {place.text for some in places for place in some}


def _settings_for(run: str | None, policy: Policy) -> list[str]:
    entries = _entries(run, policy)
    return [*map(as_json, entries), *map(as_json, policy.services)]


def _entries(run: str | None, policy: Policy) -> list[RunPolicy]:
    return list(filter(None, [policy.for_run(run)]) if run else policy.runs)
