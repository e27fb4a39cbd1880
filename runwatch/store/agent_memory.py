"""Read each action in the light of its agent's earlier ones, so that a script is read when it runs.

Sources decode each action alone, often in other processes. Only the writer sees each just once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import NamedTuple

import msgspec

from runwatch.events import indicators, limits
from runwatch.events.commands import Reading, read_action, workspace
from runwatch.events.model import ActionEvent
from runwatch.store.session import Session

# For all agents together. Those that have been idle longest are forgotten first.
MOST_CHARS = 64 * limits.MEGABYTE
MOST_OPEN_CALLS = 32
RELOADED_ACTIONS = 20_000
# A short command can run a long script again and again, and the writer must not be held up. So an
# agent earns so many characters of parsing with each action, and can save them up.
EARNED_CHARS, SAVED_CHARS = 4_096, 524_288
_OVERHEAD_CHARS = 256

_Key = tuple[str | None, str | None]


class _Start(NamedTuple):
    input_hash: int
    reading: Reading
    undo: str | None  # the changes that would take back its own


@dataclass(slots=True)
class _Agent:
    memory: dict[str, str] = field(default_factory=dict)  # replaced, never changed
    names: set[str] = field(default_factory=set)
    starts: dict[str, _Start] = field(default_factory=dict)
    allowance: int = SAVED_CHARS
    size: int = 0

    def read(self, action: ActionEvent) -> None:
        self.allowance = min(self.allowance + EARNED_CHARS, SAVED_CHARS)
        start = self.starts.pop(action.id, None) if action.id else None
        is_end = action.status != "started"
        if start and is_end and (action.input is None or hash(action.input) == start.input_hash):
            # The call may have changed the memory, so its end is not read again.
            undo = start.undo if action.status == "rejected" else None
            _describe(action, start.reading._replace(remembered=undo))
        elif action.status == "rejected":
            action.remembered = None
        else:
            reading = self._reading(action)
            _describe(action, reading)
            if action.id and not is_end:
                kept = reading._replace(remembered=None)
                self.starts[action.id] = _Start(hash(action.input), kept, self._undo(action))
                if len(self.starts) > MOST_OPEN_CALLS:
                    del self.starts[next(iter(self.starts))]
        if action.remembered:
            self.remember(action.remembered)

    def remember(self, changes: str) -> None:
        self.memory = dict(self.memory)
        workspace.update(self.memory, msgspec.json.decode(changes))
        self.names = workspace.names_in(self.memory)

    def measure(self) -> int:
        size = workspace.size_of(self.memory) + _OVERHEAD_CHARS * (1 + len(self.starts))
        for _, reading, undo in self.starts.values():
            size += len(undo or "") + sum(map(len, reading.requests or ()))
        return size

    def _reading(self, action: ActionEvent) -> Reading:
        alone = Reading(action.requests, action.behaviours, action.remembered)
        if not (self.names and self.allowance > 0 and workspace.mentions(self.names, action.input)):
            return alone
        reading = read_action(action.tool, action.input, self.memory)
        self.allowance -= reading.parsed_chars
        if "input:cut" not in (action.flags or ()):
            return reading
        # The source read the part that has since been cut.
        return Reading(
            _joined(alone.requests, reading.requests),
            _joined(alone.behaviours, reading.behaviours),
            alone.remembered or reading.remembered,
        )

    def _undo(self, action: ActionEvent) -> str | None:
        if not action.remembered:
            return None
        before = {key: self.memory.get(key) for key in msgspec.json.decode(action.remembered)}
        return msgspec.json.encode(before).decode()


class AgentMemory:
    """What `read` learns is set aside until `commit`, so a retry starts from the same state."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._agents: dict[_Key, _Agent] = {}
        self._pending: dict[_Key, _Agent] = {}
        self._size = 0
        self._is_loaded = False

    def read(self, actions: Sequence[ActionEvent]) -> None:
        """Complete these actions, which are new and about to be stored."""
        if not self._is_loaded:
            self._load()
        for action in sorted(actions, key=attrgetter("ts")):
            self._agent((action.run, action.agent)).read(action)

    def commit(self) -> None:
        for key, agent in self._pending.items():
            self._agents.pop(key, None)
            self._agents[key], before = agent, agent.size
            agent.size = agent.measure()
            self._size += agent.size - before
        self._pending = {}
        while self._size > MOST_CHARS:
            self._size -= self._agents.pop(next(iter(self._agents))).size

    def roll_back(self) -> None:
        self._pending = {}

    def _agent(self, key: _Key) -> _Agent:
        if (agent := self._pending.get(key)) is None:
            known = self._agents.get(key)
            agent = replace(known, starts=dict(known.starts)) if known else _Agent()
            self._pending[key] = agent
        return agent

    def _load(self) -> None:
        rows = self._session.rows("ingest/remembered", actions=RELOADED_ACTIONS, chars=MOST_CHARS)
        for run, agent, changes in rows:
            self._agent((run, agent)).remember(changes)
        self.commit()
        self._is_loaded = True


def _describe(action: ActionEvent, reading: Reading) -> None:
    requests = reading.with_output(action.output).requests
    if requests != action.requests:
        action.hosts = _joined(indicators.hosts_of_action("", requests), action.hosts)
    action.requests, action.behaviours = requests, reading.behaviours
    action.remembered = reading.remembered


def _joined(first: list[str] | None, second: list[str] | None) -> list[str] | None:
    return list(dict.fromkeys((*(first or ()), *(second or ()))))[: limits.LIST_ITEMS] or None
