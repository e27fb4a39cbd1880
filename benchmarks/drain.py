"""How fast does `runwatch serve` drain a Kafka backlog, against a bare kafka-python poll() loop?"""

import argparse
import itertools
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path

from kafka import KafkaConsumer, TopicPartition

from benchmarks import load
from benchmarks.machine import verdict
from tests.support.kafka import Cluster
from tests.support.processes import Server

TARGET = 0.6


def fill(cluster, count, partitions):
    topic, producer = cluster.new_topic(partitions), cluster.producer(linger_ms=50)
    began = time.time() - count / 2000
    ticks = itertools.count()
    stream = load.events(1, lambda: round(began + next(ticks) / 2000, 4))
    cluster.send(topic, load.agent_index(began - 60))
    size = 0
    for number, value in zip(range(count - load.AGENTS), stream, strict=False):
        size += len(value)
        producer.produce(topic, value, partition=number % partitions)
        if number % 50_000 == 0:
            producer.flush()
    producer.flush()
    print(f"{count:,} synthetic events of {size / count:.0f} bytes, in {partitions} partitions")
    return topic


def bare_rate(address, topic, partitions, count):
    """The fastest plain loop that kafka-python allows: large polls, no metrics, no decoding."""
    consumer = KafkaConsumer(bootstrap_servers=address, metrics_enabled=False)
    consumer.assign([TopicPartition(topic, each) for each in range(partitions)])
    consumer.seek_to_beginning()
    while not (first := consumer.poll(timeout_ms=100, max_records=1)):
        pass
    seen, began = len(first), time.perf_counter()
    while seen < count:
        seen += sum(map(len, consumer.poll(timeout_ms=100, max_records=5_000).values()))
    return count / (time.perf_counter() - began)


def runwatch_rate(cluster, topic, count):
    """From the moment that the server is up, connecting included, until all is stored."""
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "runwatch.toml").write_text(load.POLICY)
        server = Server(Path(scratch), *cluster.flags(), "--topic", topic).ready()
        try:
            began = time.perf_counter()
            while server.status()["events"] < count:
                assert time.perf_counter() - began < 600, server.output()
                time.sleep(0.5)
            elapsed = time.perf_counter() - began
            assert server.rows("SELECT count(*), count(run) FROM events") == [(count, count)]
        finally:
            server.stop()
    return count / elapsed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_500_000)
    parser.add_argument("--partitions", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    ratios = []
    with closing(Cluster()) as cluster:
        topic = fill(cluster, given.events, given.partitions)
        for _ in range(given.rounds):
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                where = cluster.address, topic, given.partitions
                bare = fresh.submit(bare_rate, *where, given.events).result()
            ours = runwatch_rate(cluster, topic, given.events)
            ratios.append(ours / bare)
            print(f"bare poll() {bare:,.0f}/s   runwatch {ours:,.0f}/s   ratio {ours / bare:.2f}")
    ratio = statistics.median(ratios)
    print(f"median ratio {ratio:.2f}: the target of {TARGET} is {verdict(ratio >= TARGET)}")


if __name__ == "__main__":
    main()
