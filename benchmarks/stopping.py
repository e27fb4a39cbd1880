"""How long from an operator's stop until a real Inspect sample has ended, and runwatch says so?"""

import argparse
import random
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.support.evals import Eval, reporting_to, sample
from tests.support.kafka import Cluster
from tests.support.processes import Server, eventually

TARGET_S = 5
STAGES = ("delivered", "ended", "confirmed")
TIMES = """
    SELECT epoch(delivered) - epoch(requested), epoch(ended) - epoch(requested),
        epoch(confirmed) - epoch(requested)
    FROM stops WHERE run = '{run}' ORDER BY requested
"""


def stop(server, run, agent):
    asked = {"decision": "stop", "run": run, "agent": agent, "by": "benchmark", "reason": "timing"}
    route = (
        f"/api/v1/decisions/{server.request('POST', '/api/v1/decisions', json=asked).json()['id']}"
    )
    eventually(lambda: server.request("GET", route).json()["state"] == "confirmed")


def measure(server, folder, run, env, count):
    """The times of `count` samples stopped one by one, and then of the run, with five left."""

    def waiting():
        rows = server.rows(f"SELECT agent FROM actions WHERE run = '{run}' AND status = 'started'")
        return [agent for (agent,) in rows]

    samples = [sample(number + 1, "exec sleep 600") for number in range(count + 5)]
    env = {**env, "RUNWATCH_RUN": run}
    with Eval(folder / run, samples, env=env, flags=[f"--max-samples={len(samples)}"]) as running:
        eventually(lambda: len(waiting()) == len(samples), 120)
        dice = random.Random(3)
        for stopped, agent in enumerate(waiting()[:count], start=1):
            time.sleep(dice.uniform(0.1, 1.1))
            stop(server, run, agent)
            assert len(waiting()) == len(samples) - stopped, "the others did not go on"
        stop(server, run, None)
        running.wait(cancelled=True)
    return server.rows(TIMES.format(run=run))


def report(way, times):
    *samples, whole = times
    print(f"over {way}, {len(samples)} samples")
    for stage, delays in zip(STAGES, zip(*samples, strict=True), strict=True):
        print(f"  {stage:<10} median {statistics.median(delays):.2f} s   worst {max(delays):.2f} s")
    print(f"  the whole run ended after {whole[1]:.2f} s, confirmed after {whole[2]:.2f} s")
    is_met = max(ended for _, ended, _ in samples) <= TARGET_S
    print(f"  the target of {TARGET_S} s is {'met' if is_met else 'MISSED'}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=20, choices=range(1, 28), metavar="1..27")
    count = parser.parse_args().samples
    with closing(Cluster()) as cluster, tempfile.TemporaryDirectory() as scratch:
        folder, topic, stops = Path(scratch), cluster.new_topic(), cluster.new_topic()
        (folder / "runwatch.toml").write_text(f'[stop]\ntopic = "{stops}"')
        server = Server(folder, *cluster.flags(), "--topic", topic).ready()
        by_kafka = {
            "RUNWATCH_KAFKA": cluster.address,
            "RUNWATCH_KAFKA_TOPIC": topic,
            "RUNWATCH_KAFKA_STOP_TOPIC": stops,
        }
        try:
            report("HTTP", measure(server, folder, "http", reporting_to(server), count))
            report("Kafka", measure(server, folder, "kafka", by_kafka, count))
        finally:
            server.stop()


if __name__ == "__main__":
    main()
