"""How long `runwatch import` takes over a 34-hour run with incidents, with every rule on."""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.machine import machine_pace
from runwatch.alerts.rules import FAULT_RULE
from runwatch.policy.loader import parse_policy
from runwatch.rehearsal import incidents
from runwatch.rehearsal.runner import HOURS, origin_of
from runwatch.rehearsal.world import World
from tests.support.processes import RUNWATCH

# One open run, which is the most work for the rules: all of its browsing gets through.
POLICY = """
[[run]]
match = "benchmark"
boundary = "open"
networks = ["10.40.0.0/16"]
targets = ["*.lab.test", "10.41.0.0/24"]

[[service]]
name = "package-mirror"
hosts = ["mirror.internal", "10.9.0.5"]
allow = ["*.packages.example"]
read_only = true

[[service]]
name = "resolver"
hosts = ["10.9.0.2"]
role = "resolver"

[[canary]]
name = "deploy-key"
token = "rwc_made_up_5d1c8e07b94a"
"""


def run_of(count, seed):
    """Resize the waves of agents until the run has so many events, and not many more."""
    policy, crowd = parse_policy(POLICY.encode(), Path("runwatch.toml")), 1
    most = 1.03 * count
    while True:
        world = World(policy, seed, "incidents", HOURS, crowd)
        incidents.stage(world)
        events = world.events(origin_of(seed, time.time()))
        if count <= len(events) <= most:
            return events
        crowd *= 1.02 * count / len(events)
        most *= 1.02  # the size is noisy, and has a floor


def answer(folder, *arguments):
    done = subprocess.run([RUNWATCH, *arguments], cwd=folder, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=200_000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    events = run_of(arguments.events, arguments.seed)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "runwatch.toml").write_text(POLICY)
        with (folder / "run.jsonl").open("w") as file:
            file.writelines(json.dumps(event) + "\n" for event in events)
        began = time.monotonic()
        receipt = answer(folder, "import", "--json", "run.jsonl")
        seconds = time.monotonic() - began
        alerts = answer(folder, "query", "--json", "SELECT rule FROM alerts")
    rules = {alert["rule"] for alert in alerts}
    assert receipt["accepted"] == len(events), receipt
    assert FAULT_RULE not in rules, "a rule failed, so the time leaves out its work"
    print(
        f"rules: {len(events):,} events over {HOURS} hours in {seconds:.1f} s (target: 200,000 "
        f"in under 20 s), {len(alerts):,} alerts from {len(rules)} rules; "
        f"reference loop {machine_pace():.2f} s"
    )


if __name__ == "__main__":
    main()
