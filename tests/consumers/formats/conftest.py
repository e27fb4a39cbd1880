import io

import pytest

from runwatch.consumers.decoder import Decoder
from runwatch.consumers.imports import import_stream
from runwatch.policy.model import SourceSettings
from runwatch.store.batch import Batch, Receipt
from tests.support.events import START
from tests.support.logs import as_line


class Collector(Batch):
    """Stands where the writer's queue would, for tests that need no database."""

    def put(self, batch):
        self.events += batch.events
        self.rejects += batch.rejects
        self.skipped += batch.skipped
        self.formats += batch.formats
        batch.stored.set_result(Receipt())


@pytest.fixture(scope="session")
def decoded():
    def decode(*records, file="log", **settings):
        whole = isinstance(records[0], bytes)
        data = records[0] if whole else "\n".join(map(as_line, records)).encode()
        decoder, collected = Decoder(SourceSettings(name="feed", **settings)), Collector("feed", 0)
        decoder.written = (START + 60) * 10**6
        import_stream(io.BytesIO(data), file, decoder, collected)
        return collected

    return decode
