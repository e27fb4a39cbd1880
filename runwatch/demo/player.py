"""Play the script against the wall clock, into files or Kafka, for the real intake to read."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path

import msgspec
from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from runwatch.consumers.kafka import metadata
from runwatch.consumers.kafka.clients import connected
from runwatch.consumers.kafka.errors import ClusterError
from runwatch.consumers.kafka.producer import Producer
from runwatch.demo.cast import SENSORS, Cue
from runwatch.demo.obeying import Offers, obeying
from runwatch.demo.script import OPENS_AT, script
from runwatch.policy.model import SourceSettings

log = logging.getLogger(__name__)

POLICY = Path(__file__).with_name("policy.toml")
# Not the default topics, where a real monitor would take the synthetic trouble for real.
TOPICS = ("runwatch-demo-actions", "runwatch-demo-network")
_LINES_AT_ONCE = 500
_TIMEOUT_S = 10

Send = Callable[[str, bytes], None]  # sensor, lines


def file_sources(folder: Path) -> tuple[SourceSettings, ...]:
    for name in SENSORS:
        (folder / f"{name}.jsonl").touch()
    return tuple(SourceSettings(name=name, path=str(folder / f"{name}.jsonl")) for name in SENSORS)


@contextmanager
def into_files(folder: Path) -> Iterator[Send]:
    with ExitStack() as stack:
        files = {
            name: stack.enter_context((folder / f"{name}.jsonl").open("ab", buffering=0))
            for name in SENSORS
        }

        def send(sensor: str, lines: bytes) -> None:
            files[sensor].write(lines)

        yield send


@contextmanager
def into_kafka(source: SourceSettings) -> Iterator[Send]:
    with closing(Producer(source, _TIMEOUT_S, compression_type="gzip", acks=1)) as producer:

        def send(sensor: str, lines: bytes) -> None:
            topic = source.topics[0] if sensor == "actions" else source.topics[-1]
            producer.send(topic, [(sensor.encode(), lines)])

        yield send


def create_topics(source: SourceSettings) -> None:
    """Raises ClusterError if the cluster is out of reach or the topics cannot be had."""
    with connected(KafkaAdminClient, source) as admin:
        with suppress(KafkaError):  # they may exist already
            wanted = {
                name: {"num_partitions": 1, "replication_factor": 1} for name in source.topics
            }
            admin.create_topics(wanted, timeout_ms=3_000, raise_errors=False)
        # A broker learns of a new topic a moment after the controller does.
        for _ in range(30):
            if not (problems := metadata.layout_of(admin, source.topics).problems):
                return
            time.sleep(0.1)
    raise ClusterError(f"{source.kafka}: {metadata.problems_in_words(problems)}")


def play(
    sink: Callable[[], AbstractContextManager[Send]],
    seed: int,
    stopping: threading.Event,
    offers: Offers = tuple,
) -> None:
    """All before the opening is sent at once, and the rest as its time comes."""
    parcels = _parcels(obeying(script(seed), offers), time.time() - OPENS_AT)
    parcel = next(parcels, None)
    while parcel and not stopping.is_set():
        try:
            with sink() as send:
                while parcel and not stopping.wait(max(0, parcel[0] - time.time())):
                    send(parcel[1], parcel[2])
                    parcel = next(parcels, None)
        except ClusterError as error:
            log.warning("the demo cannot send: %s", error)
            stopping.wait(2)


def _parcels(cues: Iterator[Cue], started: float) -> Iterator[tuple[float, str, bytes]]:
    """Lines in parcels, each with the time at which it is due."""
    waiting: dict[str, list[dict[str, object]]] = {sensor: [] for sensor in SENSORS}
    encoder = msgspec.json.Encoder()
    for count, (at, sensor, event) in enumerate(cues, start=1):
        waiting[sensor].append({**event, "ts": round(started + at, 3), "sensor": sensor})
        if at >= OPENS_AT or count % _LINES_AT_ONCE == 0:
            for name, events in waiting.items():
                if events:
                    yield started + at, name, encoder.encode_lines(events)
                    events.clear()
