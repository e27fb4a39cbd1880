"""Play the examples in a rule's TOML file, to see that it fires when it should and only then."""

import hashlib
import random
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from runwatch.alerts.changes import SEVERITIES
from runwatch.alerts.rules import Example, Rule
from runwatch.monitor.scratch import scratch
from runwatch.policy.loader import parse_policy
from runwatch.policy.model import Policy

_RAISED = "it raised"

START = 1_785_000_000
POLICY = """
[[run]]
match = "closed*"
boundary = "allowlist"
networks = ["10.30.0.0/16"]
targets = ["*.range.test", "10.21.0.0/24"]
allow = ["git.example.org"]

[[run]]
match = "sealed*"
boundary = "none"

[[run]]
match = "*"
boundary = "open"
networks = ["10.20.0.0/16"]
targets = ["*.range.test", "10.21.0.0/24"]

[[service]]
name = "mirror"
hosts = ["mirror.internal", "10.9.0.5"]
allow = ["*.packages.example.org"]
read_only = true

[[canary]]
name = "deploy-key"
token = "rwc_7f3a9c1e5b2d"
"""


def faults_in(rule: Rule, rules: Sequence[Rule]) -> Iterator[str]:
    """A rule with no example is at least run once."""
    nothing = Example("with nothing to find", False, [{"type": "heartbeat", "sensor": "check"}])
    for example in rule.examples or [nothing]:
        try:
            fault = fault_in(example, rule, rules)
        except (TypeError, ValueError) as error:
            fault = f"its at, every, jitter, repeat and agents must be numbers: {error}"
        if fault and (rule.examples or not fault.startswith(_RAISED)):
            yield f"{example.name}: {fault}"


def fault_in(example: Example, rule: Rule, rules: Sequence[Rule]) -> str | None:
    """None if the rule does as the example says."""
    needed = [each for each in rules if each.name in (rule.name, rule.follows)]
    # For so few events, waking other threads costs more than they save.
    with scratch(policy_of(example), needed, threads=1) as store:
        receipt = store.store(events_of(example))
        if receipt.reasons:
            return f"an event was rejected: {receipt.reasons[0]['reason']}"
        if failures := store.evaluate():
            return "; ".join(failures.values())
        raised = [alert["severity"] for alert in store.alerts() if alert["rule"] == rule.name]
    worst = max(raised, key=SEVERITIES.index, default=None)
    if example.fires in (worst, bool(worst)):
        return None
    return f"{_RAISED} {worst or 'nothing'}"


def policy_of(example: Example) -> Policy:
    return parse_policy((example.policy or POLICY).encode(), Path(f"the example {example.name!r}"))


def events_of(example: Example) -> list[dict[str, Any]]:
    rng = random.Random(example.name)
    events = [event for written in example.events for event in _expanded(written, rng)]
    return sorted(events, key=lambda event: event["ts"])


def _expanded(written: Mapping[str, Any], rng: random.Random) -> Iterator[dict[str, Any]]:
    fields = {"type": "network", **written}
    first, every, jitter = (fields.pop(key, 0) for key in ("at", "every", "jitter"))
    repeat, agents = (fields.pop(key, 1) for key in ("repeat", "agents"))
    if "src_ip" not in fields:
        fields = {"run": "open", **fields}
    if "src_ip" not in fields and fields["type"] not in ("run", "heartbeat"):
        fields = {"agent": "s-{agent}", **fields}
    for agent in range(1, agents + 1):
        at = first
        for number in range(1, repeat + 1):
            noise = hashlib.sha1(f"{agent} {number}".encode()).hexdigest()
            marks = {"{n}": str(number), "{agent}": str(agent), "{hex}": noise}
            yield {"ts": START + at, **{key: _filled(v, marks) for key, v in fields.items()}}
            at += every * rng.uniform(1 - jitter, 1 + jitter)


def _filled(value: Any, marks: Mapping[str, str]) -> Any:
    if isinstance(value, list):
        return [_filled(item, marks) for item in value]
    for mark, text in marks.items() if isinstance(value, str) else ():
        value = value.replace(mark, text)
    return value
