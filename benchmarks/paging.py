"""How long from a breach's being sent to Kafka until its page reaches a webhook?"""

import argparse
import random
import statistics
import tempfile
import time
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path

from benchmarks import load
from benchmarks.latency import PARTITIONS, flow
from tests.support.kafka import any_cluster
from tests.support.processes import Server, eventually
from tests.support.receivers import Webhook

TARGET_S = 1


def page_delay(server, cluster, topic, hook, number):
    """Each breach is in a run of its own and is then taken, so that none is part of a storm."""
    run, sent = f"marker-{number}-run", time.time()
    event = {"type": "network", "ts": sent, "run": run, "agent": "s-1", "host": f"m{number}.test"}
    cluster.send(topic, [event], partition=number % PARTITIONS)
    page = eventually(lambda: next((page for page in hook.taken if run in page.text), None))
    for (alert,) in server.rows(f"SELECT id FROM alerts WHERE run = '{run}' AND state = 'open'"):
        taken = server.request("POST", f"/api/v1/alerts/{alert}/ack", json={"by": "benchmark"})
        taken.raise_for_status()
    return page.at - sent


def measure(rate, markers):
    with (
        closing(any_cluster()) as cluster,
        closing(Webhook()) as hook,
        tempfile.TemporaryDirectory() as scratch,
    ):
        topic = cluster.new_topic(PARTITIONS)
        cluster.send(topic, load.roster(time.time()))
        sealed = '[[run]]\nmatch = "marker-*"\nboundary = "none"'
        policy = f'{load.POLICY}\n{sealed}\n[notify]\nurls = ["{hook.url()}"]'
        (Path(scratch) / "runwatch.toml").write_text(policy)
        server = Server(Path(scratch), *cluster.flags(), "--topic", topic).ready()
        arguments = cluster.address, topic, rate, markers * 10 + 120
        background = get_context("spawn").Process(target=flow, args=arguments, daemon=True)
        background.start()
        try:
            eventually(lambda: server.status()["events"] >= load.AGENTS + 5 * rate)
            before, began = server.status()["events"], time.monotonic()
            dice, delays = random.Random(3), []
            for number in range(markers):
                time.sleep(dice.uniform(0.1, 0.6))
                delays.append(page_delay(server, cluster, topic, hook, number))
            stored = (server.status()["events"] - before - markers) / (time.monotonic() - began)
        finally:
            background.terminate()
            server.stop()
    return delays, stored


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=2_000, help="background events a second")
    parser.add_argument("--markers", type=int, default=100)
    given = parser.parse_args()
    for rate in dict.fromkeys((0, given.rate)):
        delays, stored = measure(rate, given.markers)
        median = statistics.median(delays)
        p95 = statistics.quantiles(delays, n=20, method="inclusive")[-1]
        print(f"{len(delays)} pages, while {stored:,.0f} synthetic events/s were stored")
        print(f"median {median:.2f} s   p95 {p95:.2f} s   worst {max(delays):.2f} s")
        print(f"the target of {TARGET_S} s at p95 is {'met' if p95 <= TARGET_S else 'MISSED'}")


if __name__ == "__main__":
    main()
