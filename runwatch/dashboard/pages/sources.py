"""What became of every record, and what each run's sensors cannot see."""

from collections import defaultdict

from runwatch.dashboard.context import Content, Context, Page
from runwatch.dashboard.states import source_state
from runwatch.monitor.coverage import coverage_of
from runwatch.monitor.status import source_statuses

RUNS_SHOWN = 20
SENSORS_SHOWN = 40
REJECTS_SHOWN = 12


def read(context: Context) -> Content:
    session, monitor, now = context.session, context.monitor, context.now
    runs, outcomes = session.records("panels/runs"), defaultdict(list)
    for row in session.records("panels/source_outcomes"):
        outcomes[row["source"], row["outcome"]].append(row)
    blind = session.records("panels/blind_periods", since=now, until=now)
    values = {
        "sources": source_statuses(session, monitor.sources()),
        "source_state": source_state,
        "outcomes": outcomes,
        "sensors": session.records("panels/sensors", rows=SENSORS_SHOWN),
        "silent": {row["subject"] for row in blind if row["ongoing"] and "silent" in row["cause"]},
        "coverage": coverage_of(session, runs[:RUNS_SHOWN], monitor.rules),
        "breach_rules": {rule for (rule,) in session.rows("panels/breach_rules")},
        "more_runs": max(0, len(runs) - RUNS_SHOWN),
        "gaps": session.records("panels/gaps"),
        "rejects": session.records("panels/rejects", rows=REJECTS_SHOWN),
    }
    return Content("pages/sources", values)


PAGE = Page("Sources", read, menu_position=6, by_run=False, by_time=False)
