"""The thread that asks the monitor for stops, and hands each to the harness's callback."""

import hashlib
import inspect
import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from runwatch_client.complaints import Complaints
from runwatch_client.encoding import text_of
from runwatch_client.settings import Settings
from runwatch_client.transports import AwayError, StopFeed

log = logging.getLogger("runwatch_client")

ASK_EVERY_S = 1.0
# Each try is a new connection, and asks the cluster for all its topics.
LONGEST_KAFKA_PAUSE_S = 15
# A blip is not worth a line on the eval's display.
COMPLAIN_AFTER = 3
# The monitor keeps times to the microsecond.
_ROUNDING_S = 0.000_01
_LONGEST_NAME = 256


@dataclass(frozen=True)
class Stop:
    """With no agent, the whole run is to stop."""

    id: str
    run: str
    agent: str | None


OnStop = Callable[[Stop], object]


@dataclass(frozen=True, eq=False)
class Watch:
    """`started` holds the `ts` of the start event of each agent meant, and under None the run's."""

    run: str
    started: Mapping[str | None, float]
    on_stop: OnStop
    heard: set[str] = field(default_factory=set, init=False)


# By run and agent, each watch with the time of that start.
_Watching = dict[tuple[str, str | None], list[tuple[Watch, float]]]


class Listener:
    def __init__(
        self, settings: Settings, feed: StopFeed, send: Callable[[Mapping[str, Any]], None]
    ) -> None:
        self._settings = settings
        self._feed = feed
        self._send = send
        # Changed and copied only by single operations, so it needs no lock that a fork could hold.
        self._watches: set[Watch] = set()
        self._starting = threading.Lock()
        self._closed = threading.Event()
        self._complaints = Complaints()

    def add(self, watch: Watch) -> Callable[[], None]:
        self._watches.add(watch)
        if self._starting.acquire(blocking=False):
            self._start(self._listen, "runwatch-stops")
        return lambda: self._watches.discard(watch)

    def close(self) -> None:
        self._closed.set()

    def _listen(self) -> None:
        failures = 0
        while not self._closed.is_set():
            next_ask = time.monotonic() + ASK_EVERY_S
            try:
                self._ask()
            except Exception as error:
                if (failures := failures + 1) >= COMPLAIN_AFTER:
                    cause = str(error) if isinstance(error, AwayError) else _described(error)
                    self._complaints.warn("deaf", f"cannot hear of stops ({cause[:300]})")
                self._hang_up()
                if self._settings.kafka:
                    next_ask = time.monotonic() + min(failures, LONGEST_KAFKA_PAUSE_S)
            else:
                failures = 0
                if self._settings.kafka:  # whose fetch does the waiting
                    continue
            self._closed.wait(max(next_ask - time.monotonic(), 0))
        self._hang_up()

    def _hang_up(self) -> None:
        with suppress(Exception):
            self._feed.close()

    def _ask(self) -> None:
        offers = self._feed.fetch({_as_stored(watch.run) for watch in self._watches.copy()})
        watching: _Watching = {}
        for watch in self._watches.copy() if offers else ():
            for agent, started in watch.started.items():
                names = _as_stored(watch.run), agent and _as_stored(agent)
                watching.setdefault(names, []).append((watch, started))
        for offer in offers:
            self._consider(offer, watching)

    def _consider(self, offer: Any, watching: _Watching) -> None:
        try:
            # "agent" must be there: a message that lacks it must not stop a whole run.
            stop = Stop(offer["id"], offer["run"], offer["agent"])
            meant = [
                watch
                for watch, started in watching.get((stop.run, stop.agent), ())
                # Both times are from the harness's clock. What started later is a namesake.
                if started <= offer["started_by"] + _ROUNDING_S and stop.id not in watch.heard
            ]
        except (LookupError, TypeError):
            return
        if not meant or self._closed.is_set():
            return
        subject = f"run {stop.run!r}" if stop.agent is None else f"agent {stop.agent!r}"
        self._complaints.warn(f"stop {stop.id}", f"asked to stop {subject}")
        self._acknowledge(stop, "delivered")
        for watch in meant:
            watch.heard.add(stop.id)
            # A thread each, so that a callback which hangs keeps no other from its stop.
            if error := self._start(self._call, "runwatch-on-stop", watch, stop):
                self._acknowledge(stop, "failed", error)

    def _call(self, watch: Watch, stop: Stop) -> None:
        try:
            outcome = watch.on_stop(stop)
            if inspect.iscoroutine(outcome):
                outcome.close()
                raise TypeError("on_stop must not be async; use loop.call_soon_threadsafe in it")
        except BaseException as error:  # sys.exit, too, would end only this thread
            log.warning("runwatch: the stop failed (%s)", _described(error))
            self._acknowledge(stop, "failed", _described(error))

    def _acknowledge(self, stop: Stop, state: str, detail: str | None = None) -> None:
        """As an event, so that it goes by Kafka as well, and waits out an outage."""
        beat = {"type": "heartbeat", "interval_s": self._settings.heartbeat_s}
        self._send({**beat, "stop": stop.id, "stop_state": state, "stop_detail": detail})

    def _start(self, work: Callable[..., None], name: str, *arguments: object) -> str | None:
        """Why it could not be started, if it could not."""
        try:
            threading.Thread(target=work, args=arguments, name=name, daemon=True).start()
        except RuntimeError as error:
            self._complaints.warn("threads", f"cannot act on stops ({error})")
            return str(error)
        return None


def _as_stored(name: str) -> str:
    """The monitor cuts a long name, and knows it only so."""
    if len(name) <= _LONGEST_NAME:
        return name
    digest = hashlib.blake2s(name.encode(errors="replace"), digest_size=8).hexdigest()
    return f"{name[: _LONGEST_NAME - 17]}…{digest}"


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {text_of(error)}"[:300]
