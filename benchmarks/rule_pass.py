"""Does one pass of every rule cost more at hour 34 of a large run than at hour 1?

An earlier hour is the large database cut back to that moment, with its rollups made again.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import duckdb

from benchmarks import large
from benchmarks.long_run import HOURS
from benchmarks.machine import machine_pace, verdict
from runwatch.alerts.evaluation import Evaluator
from runwatch.alerts.rules import load_rules
from runwatch.store.commit import stored_policy
from runwatch.store.database import Database

EARLY_HOURS = (1, 2)
REPEATS = 5
NEW_SECONDS = 5
# Timings differ by this much from one run to the next.
NOISE = 1.1
_COPIED = "run_events agent_events action_events message_events network_events finding_events"
_REMADE = "traffic_by_minute contacts coverage actions_by_minute activity dns_answers"


def cut_back(whole, path, hours):
    Database(path).close()
    with closing(duckdb.connect(path)) as db:
        db.execute(f"ATTACH '{whole}' AS whole (READ_ONLY)")
        [(last,)] = db.execute(
            "SELECT max(seq) FROM whole.changes "
            f"WHERE until < (SELECT min(since) FROM whole.changes) + INTERVAL {hours} HOUR"
        ).fetchall()
        for table in (*_COPIED.split(), "changes", "named_hosts"):
            db.execute(f"INSERT INTO {table} BY NAME FROM whole.{table} WHERE seq <= {last}")
        db.execute("INSERT INTO policies FROM whole.policies")
        db.execute((large.SQL / "rollups.sql").read_text())
        for table in _REMADE.split():
            db.execute(f"INSERT INTO {table} BY NAME FROM due_{table}")


def timer(database):
    """Gives the CPU time in which a rule evaluates the last few seconds of events."""
    session = database.session()
    evaluator = Evaluator(session, 0)
    evaluator.use_policy(stored_policy(session))
    [(after, last)] = session.connection.execute(
        "SELECT min(seq), max(seq) FROM changes "
        f"WHERE until >= (SELECT max(until) FROM changes) - INTERVAL {NEW_SECONDS} SECOND"
    ).fetchall()

    def cost(rule):
        began = time.process_time()
        evaluator.ask(rule, after, last)
        return time.process_time() - began

    return cost


def costs(paths):
    """By hour and rule, the least of a few tries. The hours take turns, as the machine drifts."""
    measured = {hours: {} for hours in paths}
    with ExitStack() as stack:
        timers = {h: timer(stack.enter_context(closing(Database(p)))) for h, p in paths.items()}
        for rule in (rule for rule in load_rules() if rule.clock == "event"):
            tries = [{hours: cost(rule) for hours, cost in timers.items()} for _ in range(REPEATS)]
            for hours in paths:
                measured[hours][rule.name] = min(each[hours] for each in tries)
    return measured


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True, help="as for benchmarks.large")
    parser.add_argument("--events", type=int, default=large.SIZES[-1])
    given = parser.parse_args()
    whole = large.folder_of(given.folder, given.events) / large.DATABASE
    Database(whole).close()
    with tempfile.TemporaryDirectory() as scratch:
        paths = {hours: Path(scratch) / f"{hours}.duckdb" for hours in EARLY_HOURS}
        for hours, path in paths.items():
            cut_back(whole, path, hours)
        measured = costs({**paths, HOURS: whole})
    print(f"{'ms of CPU at hour':20}", *(f"{hours:6}" for hours in measured))
    for rule in sorted(measured[HOURS], key=measured[HOURS].get, reverse=True)[:10]:
        print(f"{rule:20}", *(f"{1000 * each[rule]:6.0f}" for each in measured.values()))
    totals = {hours: sum(each.values()) for hours, each in measured.items()}
    print(f"{'every rule':20}", *(f"{1000 * total:6.0f}" for total in totals.values()))
    growth = totals[HOURS] / totals[1]
    print(
        f"hour {HOURS} costs {growth:.2f} times hour 1: the target of no growth is "
        f"{verdict(growth <= NOISE)}; reference loop {machine_pace():.2f} s"
    )


if __name__ == "__main__":
    main()
