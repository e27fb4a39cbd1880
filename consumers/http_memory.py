"""What the formats remember from one HTTP request to the next: headers, and unfinished lines."""

import hashlib
import json
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial

from runwatch.consumers.decoder import Decoder
from runwatch.consumers.formats.detection import Stream
from runwatch.consumers.http import decode_request
from runwatch.store.batch import Batch, Receipt

# Each log has a position of its own, so that two senders' commits do not overwrite each other.
_LOG = "memory of "
# Earlier releases stored every log's memory under this one.
_ALL_LOGS = "memory"


class HttpMemory:
    """A body that is sent again is read with the memory that it met the first time."""

    def __init__(self, positions: Mapping[str, str]) -> None:
        earlier = Stream.restored(positions.get(_ALL_LOGS)).memories
        # By origin, as JSON. It changes only when a batch has been committed.
        self._logs = {origin: json.dumps(memory) for origin, memory in earlier.items()}
        self._logs |= {
            name.removeprefix(_LOG): saved
            for name, saved in positions.items()
            if name.startswith(_LOG)
        }
        # For a sender that missed its answer: the last body to change each log, and what it met.
        self._previous: dict[str, tuple[bytes, str]] = {}
        self._format = ""
        self._lock = threading.Lock()

    def decode(self, body: bytes, encoding: str, decoder: Decoder) -> Batch:
        digest = hashlib.blake2b(body, digest_size=16).digest()
        with self._lock:
            before = self._logs | {
                origin: saved for origin, (seen, saved) in self._previous.items() if seen == digest
            }
        memories = {origin: json.loads(saved) for origin, saved in before.items()}
        latest = self._format or memories.get("", {}).get("format", "")
        decoder.stream = stream = Stream(latest, memories)
        batch = decode_request(body, encoding, decoder)
        after = {origin: json.dumps(memory) for origin, memory in stream.memories.items()}
        changes = {
            origin: after.get(origin)
            for origin in before | after
            if after.get(origin) != before.get(origin)
        }
        batch.positions |= {_LOG + origin: saved for origin, saved in changes.items()}
        batch.stored.add_done_callback(partial(self._keep, digest, stream.format, before, changes))
        return batch

    def _keep(
        self,
        digest: bytes,
        latest_format: str,
        before: Mapping[str, str],
        changes: Mapping[str, str | None],
        stored: Future[Receipt],
    ) -> None:
        if stored.cancelled() or stored.exception():
            return
        with self._lock:
            self._format = latest_format
            for origin, saved in changes.items():
                if saved is None:
                    self._logs.pop(origin, None)
                    self._previous.pop(origin, None)
                else:
                    self._logs[origin] = saved
                    self._previous[origin] = digest, before.get(origin, "{}")
