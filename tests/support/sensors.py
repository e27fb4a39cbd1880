"""`runwatch sensor` as a real process, in a namespace."""

import json
import subprocess
import time
from pathlib import Path

from tests.support.processes import RUNWATCH, TOKENS, environment, eventually
from tests.support.site import NETWORK, NETWORK6


class Sensor:
    def __init__(self, namespace, folder, *arguments, name="gateway", watch=(NETWORK, NETWORK6)):
        stem = folder / f"{name}-{time.monotonic_ns()}"
        self.out, self._err = stem.with_suffix(".jsonl"), stem.with_suffix(".err")
        command = [RUNWATCH, "sensor", "--name", name, "--spool", folder, *arguments]
        command += [f"--watch={network}" for network in watch]
        with namespace.entered(), self.out.open("wb") as out, self._err.open("wb") as err:
            self.process = subprocess.Popen(
                list(map(str, command)), env=environment(TOKENS), stdout=out, stderr=err
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def ready(self):
        def is_watching():
            assert self.process.poll() is None, self.stderr()
            return "is watching" in self.stderr()

        eventually(is_watching)
        return self

    def stderr(self):
        return self._err.read_text()

    def events(self, kind="network", **wanted):
        """Those on its standard output."""
        events = map(json.loads, self.out.read_text().rpartition("\n")[0].splitlines())
        return [e for e in events if e.items() >= {"type": kind, **wanted}.items()]

    def follower(self):
        """The process id of its `conntrack -E`."""
        pid = self.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return int(children[0])

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.stderr()

    def kill(self):
        self.process.kill()
        self.process.wait()
