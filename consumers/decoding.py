"""Records into a batch: each ends as an event, a reject, or a skip with a named reason."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache

import msgspec

from runwatch.consumers.formats import native
from runwatch.consumers.framing import Record
from runwatch.events import limits, times
from runwatch.events.model import BadRecordError, NetworkEvent
from runwatch.events.reading import Origin, read_event
from runwatch.events.shortcut import plain_event
from runwatch.policy.model import SourceSettings
from runwatch.policy.places import Places
from runwatch.policy.sources import watched
from runwatch.store.batch import Batch, Reject

Canaries = Callable[[], Mapping[str, str]]


class Decoder:
    """For one thread at a time."""

    def __init__(self, settings: SourceSettings, canaries: Canaries = dict) -> None:
        self.settings = settings
        self._canaries = canaries
        self._origin = Origin(settings.name, settings.run)
        networks, labels = watched(settings)
        self._networks, self._labels = Places(networks), set(labels)
        self._is_watched = lru_cache(maxsize=16_384)(self._matches_watch)

    def new_batch(self, *, awaited: bool = False) -> Batch:
        self._origin = Origin(self.settings.name, self.settings.run, self._canaries())
        return Batch(self.settings.name, times.now(), awaited=awaited)

    def add(
        self, batch: Batch, raw: bytes, key: str | None, where: str, record: Record | None = None
    ) -> None:
        """`key` names the record's place in its stream, so that reading it again stores nothing."""
        batch.bytes += len(raw)
        try:
            if len(raw) > limits.RECORD_BYTES:
                raise BadRecordError(limits.TOO_LONG)
            event = plain_event(raw, self._origin, batch.received)
            if event is None:
                event = read_event(native.parse(raw), self._origin, batch.received)
        except BadRecordError as problem:
            position = f"{where} {record.position}".strip() if record else where
            kept = raw[: limits.REJECT_BYTES].decode(errors="replace").replace("\0", "\ufffd")
            batch.rejects.append(Reject(_storable(position), _storable(str(problem)), kept, key))
            return
        if (
            self.settings.watch
            and type(event) is NetworkEvent
            and not self._is_watched(event.src_ip, event.labels)
            and not event.reported_run
        ):
            batch.skipped["outside the source's watch list"] += 1
            return
        if event.key is None:
            event.key = key
        batch.events.append(event)

    def add_chained(self, batch: Batch, records: Iterable[Record], name: str, chain: str) -> str:
        """Key each record by all that came before it, and return the key of the last.

        A file is then stored once under any name, compressed or not, followed or imported, and
        however much it has grown since; two equal lines within it are still two events.
        """
        chain = chain or self.settings.run or ""
        for record in records:
            content = record.raw[: limits.RECORD_BYTES]
            chain = hashlib.blake2s(chain.encode() + content, digest_size=16).hexdigest()
            self.add(batch, record.raw, chain, name, record)
        return chain

    def _matches_watch(self, src_ip: str | None, labels: str | None) -> bool:
        if self._networks.has_address(src_ip):
            return True
        return bool(labels and self._labels & msgspec.json.decode(labels).items())


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()
