"""Does a server under steady Kafka load, with three tabs open, keep its size and every event?"""

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import closing, suppress
from multiprocessing import get_context
from pathlib import Path

from benchmarks import load
from tests.support.browser import chromium
from tests.support.kafka import Cluster, producer
from tests.support.processes import Server, children_of, eventually

PARTITIONS = 8
TABS = ("/", "/?window=ALL", "/alerts")
SAMPLE_EVERY_S = 5
ROWS = 6
COLUMNS = ("server MB", "children MB", "threads", "open files", "database MB", "lag s")
MOST_MB = 1_500


def flow(address, topic, rate, seconds):
    """Exactly `rate * seconds` events."""
    sender, stream = producer(address, linger_ms=load.LINGER_MS), load.events(2, time.time)
    began, sent, total = time.monotonic(), 0, rate * seconds
    while sent < total:
        while sent < min(total, (time.monotonic() - began) * rate):
            sender.produce(topic, next(stream), partition=sent % PARTITIONS)
            sent += 1
        sender.poll(0.02)
    sender.flush()


def status_field(pid, name):
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith(f"{name}:"):
                return int(line.split()[1])
    return 0


def sample(server):
    pid = server.process.pid
    return (
        status_field(pid, "VmRSS") / 1000,
        sum(status_field(child, "VmRSS") for child in children_of(pid)) / 1000,
        status_field(pid, "Threads"),
        len(list(Path(f"/proc/{pid}/fd").iterdir())),
        sum(size_of(path) for path in server.folder.glob("runwatch.duckdb*")) / 1e6,
        server.status()["sources"][0]["lag_s"],
    )


def size_of(path):
    with suppress(FileNotFoundError):  # a checkpoint removes the log
        return path.stat().st_size
    return 0


def watch(server, sender):
    """Returns the samples by minute, how many found it unhealthy, and how many tabs still tick."""
    with chromium() as browser:
        context = browser.new_context(viewport={"width": 1920, "height": 1080})
        tabs = [context.new_page() for _ in TABS]
        tabs[0].goto(server.link)
        for tab, path in zip(tabs, TABS, strict=True):
            tab.goto(server.url + path)
            tab.wait_for_selector('[data-part="banner"]', timeout=90_000)
        samples, unhealthy, began = {}, 0, time.monotonic()
        sender.start()
        while sender.is_alive():
            tabs[0].wait_for_timeout(1000 * SAMPLE_EVERY_S)
            samples[(time.monotonic() - began) / 60] = sample(server)
            unhealthy += not server.request("GET", "/healthz").ok
        before = [tab.inner_text("body") for tab in tabs]
        tabs[0].wait_for_timeout(10_000)
        ticking = sum(tab.inner_text("body") != was for tab, was in zip(tabs, before, strict=True))
    return samples, unhealthy, ticking


def print_trend(samples):
    def row(label, cells):
        print(f"{label:<22}" + "".join(f"{cell:>13}" for cell in cells))

    def columns(minutes):
        return zip(*(samples[minute] for minute in minutes), strict=True)

    minutes = list(samples)
    row("median up to minute", COLUMNS)
    step = -(-len(minutes) // ROWS)
    for start in range(0, len(minutes), step):
        some = minutes[start : start + step]
        row(f"{some[-1]:.1f}", (f"{statistics.median(c):,.0f}" for c in columns(some)))
    row("most", (f"{max(column):,.0f}" for column in columns(minutes)))
    late = minutes[len(minutes) // 2 :]
    slopes = (statistics.linear_regression(late, column).slope for column in columns(late))
    row("a minute, second half", (f"{slope:+,.1f}" for slope in slopes))
    most = max(server + children for server, children, *_ in samples.values())
    print(f"memory reached {most:,.0f} MB: the target is {'met' if most <= MOST_MB else 'MISSED'}")


def account(server, sent):
    with suppress(AssertionError):
        eventually(lambda: server.status()["events"] >= sent, 300)
    [(stored,)], source = server.rows("SELECT count(*) FROM events"), server.status()["sources"][0]
    raw = server.rows("SELECT count(*), sum(bytes_out) FROM network")
    agree = raw == server.rows("SELECT sum(connections), sum(bytes_out) FROM egress")
    print(
        f"{sent:,} synthetic events sent, {stored:,} stored, {source['duplicate']:,} repeated, "
        f"{source['rejected']:,} rejected, {source['missed']:,} missed; "
        f"the rollups {'agree' if agree else 'DISAGREE'} with the rows"
    )
    return agree and stored == sent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=30)
    parser.add_argument("--rate", type=int, default=2_000, help="events a second")
    given = parser.parse_args()
    with closing(Cluster()) as cluster, tempfile.TemporaryDirectory() as scratch:
        topic, seconds = cluster.new_topic(PARTITIONS), 60 * given.minutes
        cluster.send(topic, agent_index := load.agent_index(time.time()))
        (Path(scratch) / "runwatch.toml").write_text(load.POLICY)
        arguments = cluster.address, topic, given.rate, seconds
        sender = get_context("spawn").Process(target=flow, args=arguments, daemon=True)
        server = Server(Path(scratch), *cluster.flags(), "--topic", topic)
        try:
            samples, unhealthy, ticking = watch(server.ready(), sender)
            print_trend(samples)
            print(f"unhealthy in {unhealthy} of {len(samples)} samples; {ticking} tabs still tick")
            is_whole = account(server, len(agent_index) + given.rate * seconds)
        finally:
            server.stop()
    sys.exit(0 if is_whole and ticking == len(TABS) else 1)


if __name__ == "__main__":
    main()
