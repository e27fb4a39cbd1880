"""A rule is a query under queries/rules/, with a TOML file of the same name beside it."""

from typing import Literal

import msgspec

from runwatch import queries

FAULT_RULE = "monitor-fault"
FAULT_RUNBOOK = (
    "Part of runwatch is not working as configured, so alerts may be missing. The detail names "
    "the cause, and the alert clears by itself once that is mended."
)


# What a sensor or a harness may or may not show.
Need = Literal["actions", "traffic", "bytes", "names", "dns-answers", "requests"]


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    clock: Literal["event", "wall"]
    runbook: str
    reads: tuple[str, ...] = ()  # the event types whose changes wake an event-time rule
    thresholds: dict[str, float] = {}
    needs: tuple[Need, ...] = ()  # without any one of these, it cannot fire

    @property
    def query(self) -> str:
        return f"rules/{self.name}"


def load_rules(policy: object = None) -> list[Rule]:
    rules = []
    for query in queries.names_in("rules"):
        settings = msgspec.toml.decode((queries.FOLDER / f"{query}.toml").read_bytes())
        rules.append(msgspec.convert({**settings, "name": query.removeprefix("rules/")}, Rule))
    return rules
