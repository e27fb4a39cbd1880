"""Send each stop to the policy's webhook and command, each on a thread that may hang."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial

from runwatch import words
from runwatch.monitor.monitor import Monitor
from runwatch.paging.errands import Errand
from runwatch.stopping import following, webhook
from runwatch.stopping.command import run_command
from runwatch.stopping.offers import offer_of
from runwatch.store.session import Row, Session

WEBHOOK, COMMAND = "the webhook", "the command"
# Of each kind, so that a rule which stops a thousand agents starts no thousand processes.
AT_ONCE = 16
RETRY_EVERY = timedelta(seconds=5)
RETRY_FOR = timedelta(minutes=5)

Work = Callable[[], str | None]


class Dispatcher:
    def __init__(self, monitor: Monitor, on_done: Callable[[], None]) -> None:
        self._monitor = monitor
        self._on_done = on_done
        self._errands: dict[tuple[str, str], Errand] = {}

    def land(self, session: Session, now: datetime) -> None:
        for (stop, way), errand in list(self._errands.items()):
            if errand.is_over(now):
                with session.transaction():
                    self._record(session, stop, way, errand.error, now)
                del self._errands[stop, way]

    def send(self, session: Session, stops: Sequence[Row], now: datetime) -> None:
        """A webhook that fails is tried again. A command is not: it may have half worked."""
        if not (ways := [(stop, *way) for stop in stops for way in self._ways(stop)]):
            return
        rows = session.rows("stops/attempts", since=now - following.EXPIRES_AFTER)
        attempts = {(stop, way): (finished, error) for stop, way, finished, error in rows}
        for stop, way, work in ways:
            key = stop["id"], way
            finished, error = attempts.get(key, (None, None))
            may_retry = way == WEBHOOK and error and now - stop["requested"] < RETRY_FOR
            is_due = finished is None or (may_retry and now - finished >= RETRY_EVERY)
            has_room = sum(other == way for _, other in self._errands) < AT_ONCE
            if is_due and has_room and key not in self._errands:
                self._errands[key] = Errand(work, now, self._on_done)

    def wait(self, timeout_s: float) -> None:
        for errand in self._errands.values():
            errand.wait(timeout_s / len(self._errands))

    def _ways(self, stop: Row) -> Iterator[tuple[str, Work]]:
        settings = self._monitor.policy.stop
        if settings.webhook:
            yield WEBHOOK, partial(self._post, settings.webhook, stop)
        if command := settings.run_command if stop["agent"] is None else settings.agent_command:
            names = {"run": stop["run"], "agent": stop["agent"] or "", "id": stop["id"]}
            folder = self._monitor.policy_file.path.absolute().parent
            yield COMMAND, partial(run_command, command, names, folder)

    def _post(self, url: str, stop: Row) -> str | None:
        why = {"by": stop["who"], "reason": self._monitor.redactor(stop["reason"])}
        return webhook.post(url, {**offer_of(stop), **why, "alert": stop["alert"]})

    def _record(
        self, session: Session, stop: str, way: str, error: str | None, now: datetime
    ) -> None:
        if error:
            error = words.shortened(self._monitor.redactor.masked(error), following.LONGEST_DETAIL)
        session.run("stops/attempt", id=stop, way=way, error=error, now=now)
        if error is None:
            session.run("stops/deliver", id=stop, by=way, now=now)
            if way == COMMAND and self._monitor.policy.stop.command_confirms:
                by = "the command's success"
                session.run("stops/confirm", id=stop, by=by, now=now, ended=now, was_over=False)
