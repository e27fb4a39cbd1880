"""The stops that the policy's [[stop.when]] entries ask for."""

from collections.abc import Iterator
from datetime import datetime
from fnmatch import fnmatchcase

from runwatch.alerts.summoning import LATE_AFTER
from runwatch.policy.sources import IMPORT_SOURCE
from runwatch.policy.stopping import StopSettings
from runwatch.stopping.deciding import Decision
from runwatch.store.session import Session

WHO = "policy"


def called_for(session: Session, settings: StopSettings, now: datetime) -> Iterator[Decision]:
    """Each entry is asked only when its turn comes, so that it knows of the stops before it."""
    if not settings.when:
        return
    sighted = {rule for (rule,) in session.rows("stops/any_sighted", since=now - LATE_AFTER)}
    for entry in (entry for entry in settings.when if entry.rule in sighted):
        reason = f"[[stop.when]] stops the {entry.scope} on {entry.rule}"
        chosen = set()
        for row in session.records(
            "stops/offenders", rule=entry.rule, severity=entry.severity,
            whole_run=entry.scope == "run", since=now - LATE_AFTER,
        ):  # fmt: skip
            target = row["run"], row["target"]
            if target in chosen or not fnmatchcase(row["run"], entry.match):
                continue
            # An alert is live if any of it is, but an import may have added this agent to it.
            if not session.value("stops/imported", imports=IMPORT_SOURCE, **row):
                chosen.add(target)
                yield Decision("stop", *target, row["alert"], WHO, reason, automatic=True)
