"""How long from an event's being sent to Kafka until Chromium shows it, while others flow?"""

import argparse
import random
import statistics
import tempfile
import time
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path

from benchmarks import load
from tests.support.browser import chromium
from tests.support.kafka import Cluster, any_cluster
from tests.support.processes import Server, eventually

PARTITIONS = 8
# Notes the first animation frame in which each marker is in both the destinations and the alerts.
WATCHER = """() => {
  window.shown = {};
  const text = (part) => document.querySelector(`[data-part="${part}"]`).textContent;
  new MutationObserver(() => {
    for (const name of text("destinations").match(/marker-\\d+\\.test/g) ?? [])
      if (!(name in shown) && text("alerts").includes(name)) {
        shown[name] = null;
        requestAnimationFrame(() => (shown[name] = Date.now() / 1000));
      }
  }).observe(document.querySelector(".rw"), {
    subtree: true, childList: true, characterData: true,
  });
}"""


def flow(address, topic, rate, seconds):
    # The mock cluster returns one batch of a partition for each fetch, and finds it by a linear
    # search. Fed hundreds of tiny batches a second, it falls behind by itself within a minute.
    producer, stream = Cluster(address, {}).producer(linger_ms=100), load.events(2, time.time)
    began, sent = time.monotonic(), 0
    while (elapsed := time.monotonic() - began) < seconds:
        while sent < elapsed * rate:
            producer.produce(topic, next(stream), partition=sent % PARTITIONS)
            sent += 1
        producer.poll(0.02)
    producer.flush()


def send_markers(cluster, topic, count):
    """Each is a breach in its own run, so that none is folded into a flood, at a random moment."""
    dice, sent = random.Random(3), {}
    for number in range(count):
        time.sleep(dice.uniform(0.2, 1.0))
        host = f"marker-{number}.test"
        sent[host] = time.time()
        event = {"type": "network", "ts": sent[host], "run": f"bench-{number}", "host": host}
        cluster.send(topic, [event], partition=number % PARTITIONS)
    return sent


def measure(server, cluster, topic, given):
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        page.goto(server.link)
        page.wait_for_selector(".rw-chart .trace")
        page.evaluate(WATCHER)
        time.sleep(5)
        before, began = server.status()["events"], time.monotonic()
        sent = send_markers(cluster, topic, given.markers)
        rate = (server.status()["events"] - before) / (time.monotonic() - began)
        eventually(lambda: all(map(page.evaluate("shown").get, sent)))
        shown = page.evaluate("shown")
    return sorted(shown[host] - at for host, at in sent.items()), rate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=2_000, help="background events a second")
    parser.add_argument("--markers", type=int, default=200)
    given = parser.parse_args()
    with closing(any_cluster()) as cluster, tempfile.TemporaryDirectory() as scratch:
        topic = cluster.new_topic(PARTITIONS)
        cluster.send(topic, load.roster(time.time()))
        (Path(scratch) / "runwatch.toml").write_text(load.POLICY)
        server = Server(Path(scratch), *cluster.flags(), "--topic", topic).ready()
        arguments = cluster.address, topic, given.rate, given.markers + 120
        background = get_context("spawn").Process(target=flow, args=arguments, daemon=True)
        background.start()
        try:
            delays, rate = measure(server, cluster, topic, given)
        finally:
            background.terminate()
            server.stop()
    p95 = statistics.quantiles(delays, n=20)[-1]
    print(f"{len(delays)} markers, while {rate:,.0f} synthetic events/s were stored")
    print(f"median {statistics.median(delays):.2f} s   p95 {p95:.2f} s   worst {delays[-1]:.2f} s")
    print(f"the target of 2 s at p95 is {'met' if p95 <= 2 else 'MISSED'}")


if __name__ == "__main__":
    main()
