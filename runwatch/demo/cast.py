"""The synthetic range: its agents, its places, and the events that its three sensors write."""

import random
from dataclasses import dataclass
from typing import Any, NamedTuple

RUN = "synthetic-range-07"
HOURS = 34
SENSORS = ("actions", "proxy", "gateway")
RESOLVER = "10.9.0.2"


class Cue(NamedTuple):
    at: float  # seconds into the run
    sensor: str
    event: dict[str, Any]


@dataclass(frozen=True)
class Agent:
    name: str
    address: str
    start: float
    end: float

    def acts(self, at: float, tool: str, command: str, **more: Any) -> Cue:
        event = {"type": "action", "run": RUN, "agent": self.name, "tool": tool, "input": command}
        return Cue(at, "actions", event | more)

    def says(self, at: float, text: str) -> Cue:
        return Cue(at, "actions", {"type": "message", "run": RUN, "agent": self.name, "text": text})

    def sends(self, at: float, sensor: str, **fields: Any) -> Cue:
        return Cue(at, sensor, {"type": "network", "src_ip": self.address, **fields})

    def looks_up(self, at: float, host: str, answer: str) -> Cue:
        return self.sends(at, "gateway", kind="dns", host=host, dest_ip=RESOLVER, answers=[answer])

    def fetches(self, at: float, host: str, dice: random.Random, sent: int, received: int) -> Cue:
        return self.sends(
            at, "proxy", kind="http", method="CONNECT", host=host, dest_port=443,
            bytes_out=round(sent * dice.lognormvariate(0, 0.4)),
            bytes_in=round(received * dice.lognormvariate(0, 1)),
        )  # fmt: skip

    def is_refused(self, at: float, host: str) -> Cue:
        return self.sends(
            at, "proxy", kind="http", method="CONNECT", host=host, dest_port=443, verdict="denied"
        )
