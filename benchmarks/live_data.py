"""How long all the Live page's data takes on a 34-hour run, beside chdb on the raw events.

runwatch answers all of the page's questions. chdb is asked only the five that read events, and its
answers must equal runwatch's. Both are warm, and neither keeps an answer between rounds.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import duckdb
from chdb.session import Session as ClickHouse

from benchmarks import large
from runwatch.dashboard.address import LIVE, WINDOWS, Address
from runwatch.dashboard.context import Context
from runwatch.dashboard.renderer import PANELS
from runwatch.events.times import to_micros
from runwatch.monitor.monitor import Monitor
from runwatch.policy.file import PolicyFile
from runwatch.store.database import Database

SQL = Path(__file__).with_name("live_data_sql")
QUESTIONS = ("egress", "actions", "pace", "totals", "destinations")


def sql(name):
    return (SQL / f"{name}.sql").read_text()


def timed(work, rounds):
    """The median in milliseconds, after one round of warming up, and the last result."""
    took = []
    for _ in range(rounds + 1):
        began = time.perf_counter()
        result = work()
        took.append(1000 * (time.perf_counter() - began))
    return statistics.median(took[1:]), result


def read_panels(monitor, window, now):
    """Reads every panel in turn. Returns their span, and the rows of each query."""
    answers = {}

    class Recording(Context):
        def query(self, name, /, **arguments):
            answers[name] = super().query(name, **arguments)
            return answers[name]

    with monitor.database.reading() as session:
        address = Address(LIVE, {"window": window})
        snapshot = Context(monitor, session, address, now, str).snapshot
        for panel in PANELS.values():
            panel.read(Recording(monitor, session, address, now, str, shared=snapshot))
    return snapshot.span, answers


def time_runwatch(folder, rounds):
    with closing(Database(folder / large.DATABASE)) as database:
        monitor = Monitor(database, PolicyFile(folder / "runwatch.toml"), live=False)
        with database.reading() as session:
            [(now,)] = session.connection.execute("SELECT max(until) FROM changes").fetchall()
        return {
            name: timed(lambda name=name: read_panels(monitor, name, now), rounds)
            for name in WINDOWS
        }


def load_chdb(folder, house):
    house.query("CREATE DATABASE IF NOT EXISTS bench")
    house.query("USE bench")
    if (folder / "chdb.loaded").exists():
        return
    parquet = folder / "events.parquet"
    with closing(duckdb.connect(folder / large.DATABASE, read_only=True)) as db:
        db.execute(f"COPY ({sql('rows')}) TO '{parquet}'")
    house.query("DROP TABLE IF EXISTS events")
    house.query(sql("table"))
    house.query(f"INSERT INTO events SELECT * FROM file('{parquet}')")
    house.query("OPTIMIZE TABLE events FINAL")
    parquet.unlink()
    (folder / "chdb.loaded").touch()


def time_chdb(house, read, rounds):
    span, own_answers = read
    given = {"since": to_micros(span.since), "until": to_micros(span.until), "bucket": span.bucket}
    house.query("SET output_format_json_quote_64bit_integers = 0, use_query_condition_cache = 0")

    def ask_all():
        return {name: house.query(sql(name).format(**given), "JSONEachRow") for name in QUESTIONS}

    took, answers = timed(ask_all, rounds)
    for name, answer in answers.items():
        theirs = [json.loads(line) for line in answer.bytes().splitlines()]
        ours = own_answers[f"panels/{name}"]
        counted = [
            Counter(tuple(row[key] or 0 for key in theirs[0]) for row in rows)
            for rows in (ours, theirs)
        ]
        if odd := (counted[0] - counted[1]) + (counted[1] - counted[0]):
            raise SystemExit(f"the answers about {name} differ: {list(odd)[:4]}")
    return took


def report(what, is_met):
    print(f"{what}: {'met' if is_met else 'MISSED'}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keep the databases here, and use them again")
    parser.add_argument("--events", type=int, nargs=2, default=large.SIZES)
    parser.add_argument("--rounds", type=int, default=15)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folders = [large.folder_of(given.folder or Path(scratch), count) for count in given.events]
        small, big = (time_runwatch(folder, given.rounds) for folder in folders)
        with closing(ClickHouse(str(folders[1] / "chdb"))) as house:
            load_chdb(folders[1], house)
            peer = {w: time_chdb(house, big[w][1], max(3, given.rounds // 3)) for w in WINDOWS}
    for window in WINDOWS:
        print(
            f"{window:>3}: {small[window][0]:.0f} ms at {given.events[0]:,} events, "
            f"{big[window][0]:.0f} ms at {given.events[1]:,}; chdb there {peer[window]:,.0f} ms"
        )
    took = big["ALL"][0]
    report(f"the whole run in {took:.0f} ms, of at most 150", took <= 150)
    report(
        f"{peer['ALL'] / took:.1f} times as fast as chdb, of at least 10", peer["ALL"] >= 10 * took
    )
    growth = took / small["ALL"][0]
    report(f"{growth:.2f} times as long as on the smaller run, of at most 2", growth <= 2)


if __name__ == "__main__":
    main()
