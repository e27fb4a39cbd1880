"""Send each stop to the policy's webhook and command, each on a thread that may hang."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import requests

from runwatch import words
from runwatch.events.hosts import is_loopback
from runwatch.monitor.monitor import Monitor
from runwatch.notify.background import BackgroundCall
from runwatch.policy.stops import PLACEHOLDER
from runwatch.stops import confirmation
from runwatch.stops.offers import offer_of
from runwatch.store.session import Row, Session

WEBHOOK, COMMAND = "the webhook", "the command"
# Of each kind, so that a rule which stops a thousand agents starts no thousand processes.
AT_ONCE = 16
RETRY_EVERY = timedelta(seconds=5)
RETRY_FOR = timedelta(minutes=5)

Work = Callable[[], str | None]

TIMEOUT_S = 30
_TAIL_BYTES = 2_000

WEBHOOK_TIMEOUT_S = 10


class Hooks:
    def __init__(self, monitor: Monitor, on_done: Callable[[], None]) -> None:
        self._monitor = monitor
        self._on_done = on_done
        self._calls: dict[tuple[str, str], BackgroundCall] = {}

    def record_finished(self, session: Session, now: datetime) -> None:
        for (stop, hook), call in list(self._calls.items()):
            if call.is_over(now):
                with session.transaction():
                    self._record(session, stop, hook, call.error, now)
                del self._calls[stop, hook]

    def send(self, session: Session, stops: Sequence[Row], now: datetime) -> None:
        """A webhook that fails is tried again. A command is not: it may have half worked."""
        if not (hooks := [(stop, *hook) for stop in stops for hook in self._hooks(stop)]):
            return
        rows = session.rows("stops/attempts", since=now - confirmation.EXPIRES_AFTER)
        attempts = {(stop, hook): (finished, error) for stop, hook, finished, error in rows}
        for stop, hook, work in hooks:
            key = stop["id"], hook
            finished, error = attempts.get(key, (None, None))
            may_retry = hook == WEBHOOK and error and now - stop["requested"] < RETRY_FOR
            is_due = finished is None or (may_retry and now - finished >= RETRY_EVERY)
            has_room = sum(other == hook for _, other in self._calls) < AT_ONCE
            if is_due and has_room and key not in self._calls:
                self._calls[key] = BackgroundCall(work, now, self._on_done)

    def wait(self, timeout_s: float) -> None:
        for call in self._calls.values():
            call.wait(timeout_s / len(self._calls))

    def _hooks(self, stop: Row) -> Iterator[tuple[str, Work]]:
        settings = self._monitor.policy.stop
        if settings.webhook:
            yield WEBHOOK, partial(self._post, settings.webhook, stop)
        if command := settings.run_command if stop["agent"] is None else settings.agent_command:
            names = {"run": stop["run"], "agent": stop["agent"] or "", "id": stop["id"]}
            folder = self._monitor.policy_file.path.absolute().parent
            yield COMMAND, partial(run_command, command, names, folder)

    def _post(self, url: str, stop: Row) -> str | None:
        why = {"by": stop["who"], "reason": self._monitor.redactor(stop["reason"])}
        return post(url, {**offer_of(stop), **why, "alert": stop["alert"]})

    def _record(
        self, session: Session, stop: str, hook: str, error: str | None, now: datetime
    ) -> None:
        if error:
            error = words.shortened(
                self._monitor.redactor.masked(error), confirmation.LONGEST_DETAIL
            )
        session.run("stops/attempt", id=stop, way=hook, error=error, now=now)
        if error is None:
            session.run("stops/deliver", id=stop, by=hook, now=now)
            if hook == COMMAND and self._monitor.policy.stop.command_confirms:
                by = "the command's success"
                session.run("stops/confirm", id=stop, by=by, now=now, ended=now, was_over=False)


def run_command(command: Sequence[str], names: Mapping[str, str], folder: Path) -> str | None:
    """Why it failed, if it did. `names` holds run, agent and id."""
    # One pass, so that a name which looks like a placeholder stays as it is.
    arguments = [PLACEHOLDER.sub(lambda found: names[found[1]], each) for each in command]
    for template, argument in zip(command, arguments, strict=True):
        if argument.startswith(("-", "@")) and argument[0] != template[0]:
            return f"it was not run: a name that starts with {argument[0]} would pass for an option"
    if any("\0" in name for name in names.values()):
        return "it was not run: no program can be given a name with a NUL in it"
    kept = {key: value for key, value in os.environ.items() if not key.startswith("RUNWATCH_")}
    given = {f"RUNWATCH_STOP_{key.upper()}": value for key, value in names.items()}
    # A file, because a child that outlives the command would hold a pipe open.
    with tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                arguments, cwd=folder, env=kept | given, start_new_session=True,
                stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=errors,
            )  # fmt: skip
        except OSError as error:
            return f"cannot run {command[0]}: {error.strerror}"
        try:
            status = process.wait(TIMEOUT_S)
        except subprocess.TimeoutExpired:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            return f"it was killed after {TIMEOUT_S} s"
        errors.seek(max(0, errors.seek(0, os.SEEK_END) - _TAIL_BYTES))
        last_line = errors.read(_TAIL_BYTES).decode(errors="replace").strip().rpartition("\n")[2]
    return (
        f"it exited with status {status}{f', saying {last_line}' if last_line else ''}"
        if status
        else None
    )


def post(url: str, body: Mapping[str, object]) -> str | None:
    """Why it failed, if it did, in words that hold nothing of the URL."""
    try:
        with requests.Session() as session:
            session.trust_env = not is_loopback(urlsplit(url).hostname or "")
            with session.post(
                url, json=body, timeout=WEBHOOK_TIMEOUT_S, allow_redirects=False, stream=True
            ) as answer:
                status = answer.status_code
    except requests.RequestException:
        return "no connection, or no answer in time"
    return None if 200 <= status < 300 else f"it answered HTTP {status}"
