"""On the large database: how soon does `serve` answer, and what does it take when idle and busy?"""

import argparse
import itertools
import json
import shutil
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks import large, long_run
from benchmarks.machine import cpu_seconds, machine_pace, resident_bytes, verdict
from runwatch.store.database import Database
from tests.support.kafka import Cluster
from tests.support.processes import Server

SETTLING_S = 10
IDLE_S = 30


def steps_from_now():
    """More of the same run, with ids that it has not had."""
    for event in long_run.events_of(10**9, 0, seed=2):
        if event["type"] not in ("run", "agent"):
            ids = {"id": f"later-{event['id']}"} if "id" in event else {}
            yield json.dumps({**event, **ids, "ts": time.time()}).encode()


def timed(work, *arguments):
    began = time.monotonic()
    work(*arguments)
    return time.monotonic() - began


def measure(folder, cluster, rate, seconds):
    """The Kafka source stays silent, and is there for what it costs to wait on one."""
    flags = (*cluster.flags(), "--topic", cluster.new_topic(8))
    began, events = time.monotonic(), steps_from_now()
    server = Server(folder, *flags).ready()
    try:
        stored, pid = server.status()["events"], server.process.pid
        serving_s = time.monotonic() - began
        server.post(*itertools.islice(events, 10))
        print(
            f"{stored:,} events: serving after {serving_s:.1f} s, and the first new events stored "
            f"after {time.monotonic() - began:.1f} s; the target of 10 s is "
            f"{verdict(time.monotonic() - began <= 10)}"
        )
        time.sleep(SETTLING_S)
        before = cpu_seconds(pid)
        time.sleep(IDLE_S)
        share = (cpu_seconds(pid) - before) / IDLE_S
        print(f"idle: {share:.1%} of a core; the target of 5% is {verdict(share <= 0.05)}")
        commits, sizes = [], []
        for _ in range(2 * seconds):
            commits.append(timed(server.post, *itertools.islice(events, rate // 2)))
            sizes.append(resident_bytes(pid) / 1e6)
            time.sleep(max(0, 0.5 - commits[-1]))
        assert server.status()["healthy"], server.output()
        print(
            f"at {rate:,} events/s for {seconds} s: a request is stored and evaluated in "
            f"{statistics.median(commits):.2f} s (median), {max(commits):.2f} s at worst; memory "
            f"{sizes[len(sizes) // 2]:,.0f} MB halfway, {sizes[-1]:,.0f} MB at the end, "
            f"{max(sizes):,.0f} MB at most; the target of 1.5 GB is {verdict(max(sizes) <= 1500)}"
        )
    finally:
        server.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True, help="as for benchmarks.large")
    parser.add_argument("--events", type=int, default=large.SIZES[-1])
    parser.add_argument("--rate", type=int, default=400, help="by default, that of the run itself")
    parser.add_argument("--seconds", type=int, default=90)
    given = parser.parse_args()
    ready = large.folder_of(given.folder, given.events)
    Database(ready / large.DATABASE).close()
    with tempfile.TemporaryDirectory(dir=given.folder) as scratch, closing(Cluster()) as kafka:
        measure(shutil.copytree(ready, Path(scratch) / "copy"), kafka, given.rate, given.seconds)
    print(f"reference loop {machine_pace():.2f} s")


if __name__ == "__main__":
    main()
