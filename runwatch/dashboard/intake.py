"""All that the Sources page shows, read in one transaction."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from runwatch.dashboard.snapshot import TIME_LIMIT_S
from runwatch.monitor.coverage import Coverage, coverage_of
from runwatch.monitor.monitor import Monitor
from runwatch.monitor.status import SourceStatus, source_statuses
from runwatch.store.session import Row

RUNS_SHOWN = 20
SENSORS_SHOWN = 40
REJECTS_SHOWN = 12


@dataclass(frozen=True)
class IntakeReport:
    now: datetime
    sources: list[SourceStatus]
    # By source and by "skipped" or "format": what, and how many.
    outcomes: dict[tuple[str, str], list[Row]]
    sensors: list[Row]
    silent: set[str]
    coverage: Coverage
    more_runs: int
    gaps: list[Row]
    rejects: list[Row]


def take_report(monitor: Monitor, now: datetime) -> IntakeReport:
    with monitor.database.reading(TIME_LIMIT_S) as session:
        runs, outcomes = session.records("panels/runs"), defaultdict(list)
        for row in session.records("panels/source_outcomes"):
            outcomes[row["source"], row["outcome"]].append(row)
        spells = session.records("panels/blind_spells", since=now, until=now, rows=SENSORS_SHOWN)
        return IntakeReport(
            now=now,
            sources=source_statuses(session, monitor.sources()),
            outcomes=dict(outcomes),
            sensors=session.records("panels/sensors", rows=SENSORS_SHOWN),
            silent={s["subject"] for s in spells if s["ongoing"] and "silent" in s["cause"]},
            coverage=coverage_of(session, runs[:RUNS_SHOWN], monitor.rules),
            more_runs=max(0, len(runs) - RUNS_SHOWN),
            gaps=session.records("panels/gaps"),
            rejects=session.records("panels/rejects", rows=REJECTS_SHOWN),
        )
