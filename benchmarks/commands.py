"""The CPU time that reading one command takes. Only a script that is run again is cached.

Give it a file of real commands, as `runwatch rehearse --commands` takes. Each is read alone, as a
source does, and then with its agent's memory, as the writer does. The best of five passes counts.
"""

import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.machine import verdict
from runwatch.events import commands
from runwatch.events.commands import code
from runwatch.events.model import ActionEvent
from runwatch.rehearsal.commands import read_commands
from runwatch.store.agent_memory import AgentMemory
from runwatch.store.database import Database

SAMPLES = Path("../shared/samples/agents/benign-commands.jsonl")
TARGET_US = 70


def one_pass(trajectories, session):
    """Seconds in the source, and in the writer."""
    actions, alone = [], 0
    code._cached.cache_clear()
    for agent, trajectory in enumerate(trajectories):
        for tool, text, *_ in trajectory:
            commands._cached.cache_clear()
            began = time.process_time()
            reading = commands.read_action(tool, text)
            alone += time.process_time() - began
            columns = dict(zip(reading._fields[:3], reading, strict=False))
            actions.append(ActionEvent(ts=0, agent=str(agent), tool=tool, input=text, **columns))
    memory = AgentMemory(session)
    memory.read([])
    began = time.process_time()
    memory.read(actions)
    return alone, time.process_time() - began


def main(path=SAMPLES):
    if not Path(path).exists():
        print(f"skipped: there is no {path}; name a file of commands")
        return
    trajectories = read_commands(Path(path))
    count = sum(map(len, trajectories))
    with (
        TemporaryDirectory() as folder,
        closing(Database(Path(folder) / "empty.duckdb")) as database,
    ):
        passes = [one_pass(trajectories, database.session()) for _ in range(5)]
    alone, later = (1e6 * seconds / count for seconds in min(passes, key=sum))
    print(f"{count:,} commands: {alone:.0f} µs each alone, and {later:.0f} µs more in the writer")
    print(f"target of {TARGET_US} µs: {verdict(alone + later <= TARGET_US)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
