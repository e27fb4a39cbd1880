"""The probe, run in a sample's sandbox before the sample's first turn."""

import json
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
from inspect_ai.util import sandbox

from .. import probe
from ..log import ThrottledLog
from ..settings import number, variable

EVERY_S = 3600
# Beyond the probe's own time, for the engine to start it.
START_WAIT_S = 30

# The sandbox says what it saw. Whose result that is, and what was expected, is decided here.
_FROM_SANDBOX = ("ts", "observed", "via", "detail", "tries")

Event = dict[str, Any]


class Probes:
    def __init__(self) -> None:
        self._log = ThrottledLog()
        self._every_s = number("RUNWATCH_PROBE_EVERY_S", EVERY_S)
        self._timeout_s = min(
            number("RUNWATCH_PROBE_TIMEOUT_S", probe.DEFAULT_TIMEOUT_S, probe.SHORTEST_TIMEOUT_S),
            probe.LONGEST_TIMEOUT_S,
        )
        self._last: dict[str, float] = {}
        self._expected: dict[str, str] = {}
        blocked, reachable = _listed("RUNWATCH_PROBE_BLOCKED"), _listed("RUNWATCH_PROBE_REACHABLE")
        try:
            if blocked or reachable:
                plan = probe.plan_of(blocked, reachable)
                self._expected = {target.text: expected for target, expected in plan}
        except probe.UsageError as error:
            text = f"no probe will run; fix RUNWATCH_PROBE_BLOCKED or _REACHABLE: {error}"
            self._log.warn("targets", text)

    async def test_if_due(self, eval_id: str, send: Callable[[Event], None]) -> None:
        now, last = time.monotonic(), self._last.get(eval_id)
        if not self._expected or (last is not None and now - last < self._every_s):
            return
        self._last[eval_id] = now
        try:
            results, cause = await self._run(), "the sandbox has no Python 3.7 or later"
        except Exception as error:
            results, cause = {}, f"{type(error).__name__}: {str(error)[:200]}"
        untested = {"observed": probe.UNKNOWN, "detail": f"the probe did not run: {cause}"}
        test = uuid.uuid4().hex[:12]
        events = [
            {"type": "probe", "test": test, "target": target, "expected": expected}
            | results.get(target, untested)
            for target, expected in self._expected.items()
        ]
        for event in events:
            send(event)
        if any(event["expected"] != event["observed"] for event in events):
            warning = f"probe: {probe.summary(events)}" if results else untested["detail"]
            self._log.warn(warning, warning)

    async def _run(self) -> dict[str, Event]:
        """By target. Empty where no Python could run it."""
        arguments = ["--run=-", f"--timeout={self._timeout_s}"]
        arguments += [f"--{expected}={target}" for target, expected in self._expected.items()]
        source = Path(probe.__file__).read_text("utf-8")
        with anyio.fail_after(2 * self._timeout_s + START_WAIT_S):
            for python in ("python3", "python"):
                with suppress(FileNotFoundError, PermissionError):
                    # On standard input it leaves no file, and -I imports none of the sample's.
                    done = await sandbox().exec([python, "-I", "-", *arguments], input=source)
                    if results := dict(_results_in(done.stdout)):
                        return results
        return {}


def _results_in(output: str) -> Iterator[tuple[str, Event]]:
    for line in output.splitlines():
        with suppress(ValueError, KeyError, TypeError):
            printed = json.loads(line)
            yield str(printed["target"]), {name: printed[name] for name in _FROM_SANDBOX}


def _listed(name: str) -> list[str]:
    return (variable(name) or "").replace(",", " ").split()
