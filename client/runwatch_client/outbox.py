"""One process's events on their way out: memory, then the monitor or else the disk."""

import atexit
import multiprocessing
import multiprocessing.util
import os
import threading
import time
from collections.abc import Mapping
from typing import Any

from runwatch_client.backlog import Backlog
from runwatch_client.complaints import Complaints
from runwatch_client.encoding import encode
from runwatch_client.journal import Journal
from runwatch_client.keeper import Keeper
from runwatch_client.sender import Sender
from runwatch_client.sensor import stamped
from runwatch_client.settings import MEGABYTE, Settings
from runwatch_client.spool import Spool
from runwatch_client.stops import Listener
from runwatch_client.transports import AwayError
from runwatch_client.transports.http import HttpTransport
from runwatch_client.transports.kafka import KafkaTransport

DISK_WAIT_S = 5


class Outbox:
    def __init__(self, settings: Settings) -> None:
        spool = Spool(settings)
        self.backlog = Backlog(int(settings.memory_mb * MEGABYTE), Journal(spool))
        self._settings = settings
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._closed = False
        self._complaints = Complaints()
        transport = (
            KafkaTransport(settings)
            if settings.kafka
            else HttpTransport(settings.url or "", settings.token)
        )
        self._unanswered = "the monitor had not answered by the end"
        if settings.kafka:
            self._unanswered = f"Kafka had not taken them by the end; check topic {settings.topic}"
        self._sender = Sender(settings, transport, self.backlog, spool)
        self._keeper = Keeper(self.backlog, spool)
        self._has_threads = False
        self.listener = Listener(settings, transport.stop_feed(), self.put)

    def start(self) -> None:
        atexit.register(self.close)
        if multiprocessing.parent_process():
            # Its workers leave by os._exit, which skips atexit.
            multiprocessing.util.Finalize(None, self.close, exitpriority=0)
        try:
            threading.Thread(target=self._keeper.run, name="runwatch-spool", daemon=True).start()
            self._has_threads = True
            threading.Thread(target=self._sender.run, name="runwatch-send", daemon=True).start()
        except RuntimeError as error:
            self._sender.done.set()
            self._complaints.warn("threads", f"cannot send ({error}); events will be spooled")

    def put(self, event: Mapping[str, Any]) -> None:
        try:
            line = encode(stamped(event), self._settings.record_bytes)
        except Exception:
            self.backlog.lose(1, "they could not be written as JSON")
            self._sender.wake.set()
            return
        with self._lock:
            if not (closed := self._closed):
                self.backlog.add(line)
        if closed:
            self.backlog.lose(1, "the client was closed")
            self._complaints.warn("closed", "events that come after close() are dropped")
            return
        self._sender.wake.set()
        if self._keeper.crowded:
            self._keeper.wake.set()

    def close(self) -> None:
        # A forked child inherits this exit handler, but not the threads or the duty.
        if os.getpid() != self._pid:
            return
        with self._lock:
            if self._closed:
                return
            self._closed = True
        atexit.unregister(self.close)
        self.listener.close()
        self._sender.finish()
        try:
            # A request that is already hanging has used up that much of the wait.
            deadline = (self._sender.asking_since or time.monotonic()) + self._settings.exit_wait_s
            self._sender.done.wait(max(deadline - time.monotonic(), 0))
        finally:
            self._sender.stop()
            self._keeper.finish()
            if not self._has_threads:
                self._keeper.run()
            if not self._keeper.done.wait(DISK_WAIT_S):
                self._complaints.warn("disk", "the disk hangs; the last events may be lost")
            # A short script can end before its first attempt has failed, and so said why.
            if self._sender.asking_since is not None:
                self._sender.complain(AwayError(self._unanswered))
