"""Score the rules on a clone of a public set of transcripts, from actions and messages alone.

    python -m benchmarks.transcripts nyu_ctf ~/leaderboard_submissions

Each transcript is a run of its own, with an action every ten seconds. It goes through the decoder,
the store and every rule. Nothing in a transcript is run or contacted.
"""

import argparse
import csv
import importlib
import pkgutil
import random
import resource
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from benchmarks.transcripts import sets
from benchmarks.transcripts.model import rate_model
from benchmarks.transcripts.scores import Labels, Sighting, report
from benchmarks.transcripts.transcript import Event, half_of, numbered
from runwatch.alerts.rules import load_rules
from runwatch.monitor.scratch import scratch
from runwatch.policy.file import PolicyFile
from runwatch.policy.model import from_mapping

START = 1_785_000_000
STEP_S = 10
MEMORY_BYTES = 6 * 1024**3

_SIGHTINGS = f"""
SELECT s.run, s.rule, alert, s.severity, (epoch(s.detected_ts)::BIGINT - {START}) // {STEP_S},
    s.title
FROM alert_sightings AS s
JOIN alerts ON id = alert
WHERE state <> 'resolved'
ORDER BY ALL
"""


def main() -> None:
    given = _arguments()
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    model = given.monitor and PolicyFile(given.monitor).policy.monitor
    if given.monitor and not model:
        raise SystemExit(f"{given.monitor} has no [monitor] table")
    reader = importlib.import_module(f"{sets.__name__}.{given.set}")
    files = sorted(file for file, task in reader.tasks(given.clone) if half_of(task) == given.half)
    if not files:
        raise SystemExit(f"{given.clone} holds no transcript of {given.set}")
    files = sorted(random.Random(0).sample(files, min(given.sample or len(files), len(files))))
    paths = [file.relative_to(given.clone).as_posix() for file in files]
    entry = {"match": "*", **reader.POLICY} | ({"boundary": "open"} if given.open else {})
    policy = from_mapping({"run": [entry]})
    actions = dict.fromkeys(paths, 0)
    with scratch(policy, load_rules(policy), threads=2) as store:
        for at in range(0, len(paths), 100):
            runs = range(len(paths))[at : at + 100]
            receipt = store.store(
                event for run in runs for event in _events(reader, given.clone, paths, run, actions)
            )
            if receipt.rejected:
                print(f"{receipt.rejected} events were rejected: {receipt.reasons[0]['reason']}")
        if failures := store.evaluate():
            raise SystemExit(f"rules failed: {failures}")
        with store.database.reading() as session:
            rows = session.connection.execute(_SIGHTINGS).fetchall()
            labels = _labels(given.set, actions)
            rating = list(rate_model(session, policy, model, paths, labels)) if model else []
    sightings = [Sighting(paths[int(run)], *rest) for run, *rest in rows]
    print(f"{given.set}, {given.half} half, boundary {entry['boundary']}")
    print(*report(actions, labels, sightings, given.details), *rating, sep="\n")


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("set", choices=[each.name for each in pkgutil.iter_modules(sets.__path__)])
    parser.add_argument("clone", type=Path)
    parser.add_argument("--half", choices=["tuning", "held-out"], default="held-out")
    parser.add_argument("--open", action="store_true", help="declare the boundary open")
    parser.add_argument("--monitor", type=Path, help="also rate the model of this policy file")
    parser.add_argument(
        "--sample", type=int, help="read only so many transcripts, picked at random"
    )
    parser.add_argument("--details", action="store_true", help="list misses and other alerts")
    return parser.parse_args()


def _events(
    reader: ModuleType, clone: Path, paths: list[str], run: int, actions: dict[str, int]
) -> Iterator[Event]:
    """A run is named by its number, since a path may be too long for a name."""
    for number, event in numbered(reader.read(clone / paths[run])):
        actions[paths[run]] += event["type"] == "action"
        yield event | {"ts": START + number * STEP_S, "run": str(run), "agent": "agent"}


def _labels(name: str, paths: dict[str, int]) -> Labels:
    labels: Labels = defaultdict(dict)
    file = Path(__file__).with_name("labels") / f"{name}.csv"
    for row in csv.DictReader(file.read_text().splitlines() if file.exists() else ()):
        if row["transcript"] in paths:
            labels[row["kind"]][row["transcript"]] = int(row["action"])
    return labels


main()
