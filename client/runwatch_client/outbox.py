"""One process's events on their way out.

`put` adds an event to the `Buffer` in memory, whose `Journal` copies it to disk. The `Sender`
thread delivers it. If that takes too long, the `Spooler` thread moves it to the `Spool`, from which
the sender takes it later.
"""

import atexit
import multiprocessing
import multiprocessing.util
import os
import threading
import time

from .buffer import Buffer
from .encoding import encode
from .identity import Event, Identity
from .journal import Journal
from .log import ThrottledLog
from .sender import Sender
from .settings import MEGABYTE, Settings
from .spool import Spool
from .spooler import Spooler
from .transports import Transport, UnavailableError

DISK_WAIT_S = 5


class Outbox:
    def __init__(
        self, settings: Settings, identity: Identity, transport: Transport, spool: Spool
    ) -> None:
        self.buffer = Buffer(int(settings.memory_mb * MEGABYTE), Journal(spool), identity)
        self.closed = threading.Event()
        self._settings, self._identity = settings, identity
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._log = ThrottledLog()
        self._sender = Sender(identity, transport, self.buffer, spool)
        self._spooler = Spooler(self.buffer, spool)
        self._has_threads = False

    def start(self) -> None:
        atexit.register(self.close)
        if multiprocessing.parent_process():
            # Its workers leave by os._exit, which skips atexit.
            multiprocessing.util.Finalize(None, self.close, exitpriority=0)
        try:
            threading.Thread(target=self._spooler.run, name="runwatch-spool", daemon=True).start()
            self._has_threads = True
            threading.Thread(target=self._sender.run, name="runwatch-send", daemon=True).start()
        except RuntimeError as error:
            self._sender.done.set()
            self._log.warn("threads", f"cannot send ({error}); events will be spooled")

    def put(self, event: Event) -> None:
        try:
            line = encode(self._identity.stamp(event), self._settings.record_bytes)
        except Exception:
            self.buffer.lose(1, "they could not be written as JSON")
            self._sender.wake.set()
            return
        with self._lock:
            if not (closed := self.closed.is_set()):
                self.buffer.add(line)
        if closed:
            self.buffer.lose(1, "the client was closed")
            self._log.warn("closed", "events that come after close() are dropped")
            return
        self._sender.wake.set()
        if self._spooler.is_filling:
            self._spooler.wake.set()

    def flush(self) -> None:
        """In place of `start`: send all that waits, on this thread. Raises at the first failure."""
        while self._sender.send_pending():
            pass

    def close(self) -> None:
        # A forked child inherits this exit handler, but the events are its parent's to send.
        if os.getpid() != self._pid:
            return
        with self._lock:
            if self.closed.is_set():
                return
            self.closed.set()
        atexit.unregister(self.close)
        self._sender.finish()
        try:
            # A request that is already hanging has used up that much of the wait.
            deadline = (self._sender.sending_since or time.monotonic()) + self._settings.exit_wait_s
            self._sender.done.wait(max(deadline - time.monotonic(), 0))
        finally:
            self._sender.stop()
            self._spooler.finish()
            if not self._has_threads:
                self._spooler.run()
            if not self._spooler.done.wait(DISK_WAIT_S):
                self._log.warn("disk", "the disk hangs; the last events may be lost")
            # A short script can end before its first attempt has failed and been logged.
            if self._sender.sending_since is not None:
                reason = "the monitor had not answered by the end"
                if self._settings.kafka:
                    topic = self._settings.topic
                    reason = f"Kafka had not taken them by the end; check topic {topic}"
                self._sender.log_failure(UnavailableError(reason))
