"""`runwatch check`."""

from pathlib import Path

import typer
from kafka import KafkaAdminClient

from runwatch import words
from runwatch.cli.options import Config, Db, Follow, Kafka, KafkaOptions, Topics, flagged_sources
from runwatch.cli.output import say
from runwatch.consumers.decoding import Decoder
from runwatch.consumers.files import matching_files, nothing_matches
from runwatch.consumers.framing import Framer
from runwatch.consumers.kafka import survey
from runwatch.consumers.kafka.clients import ClusterError, connected
from runwatch.events.limits import MEGABYTE
from runwatch.policy.loading import notices
from runwatch.policy.model import Policy, SourceSettings
from runwatch.policy.watching import PolicyFile
from runwatch.store.database import DEFAULT_DATABASE

Outcome = tuple[bool, str]


def check(
    kafka: Kafka = None,
    topics: Topics = None,
    kafka_options: KafkaOptions = None,
    follow: Follow = None,
    db: Db = DEFAULT_DATABASE,
    config: Config = None,
) -> None:
    """Validate the policy, and try each source. Stores nothing."""
    flagged = flagged_sources(kafka, topics, kafka_options, follow)
    file = PolicyFile(config)
    policy = file.policy or Policy()
    if file.policy:
        say(f"ok    {file.path} is valid")
    else:
        say(f"note  there is no {file.path}")
    for entry in policy.runs:
        say(
            f"      runs {entry.match}: boundary {entry.boundary}; networks {len(entry.networks)}, "
            f"targets {len(entry.targets)}, allowed places {len(entry.allow)}"
        )
    if not policy.runs:
        say("note  no boundary is declared, so nothing counts as a breach")
    for notice in notices(policy):
        say(f"note  {notice}")
    all_well = True
    for source in (*flagged, *policy.sources):
        if source.kafka or source.path:
            well, said = _try_kafka(source) if source.kafka else _try_files(source, db)
            say(f"{'ok  ' if well else 'FAIL'}  source {source.name}: {said}")
            all_well &= well
    if not all_well:
        raise typer.Exit(1)


def _try_kafka(source: SourceSettings) -> Outcome:
    try:
        with connected(KafkaAdminClient, source) as admin:
            layout = survey.layout_of(admin, source.topics)
            survey.ends_of(admin, layout)
    except ClusterError as error:
        return False, f"unreachable: {error}"
    found = f"{source.kafka} answers, with {words.counted(len(layout.partitions), 'partition')}"
    missing = f"; no such topic: {', '.join(layout.missing)}" if layout.missing else ""
    return not layout.missing, found + missing


def _try_files(source: SourceSettings, database: Path) -> Outcome:
    matches = matching_files(source.path or "", database).values()
    if not matches:
        return False, nothing_matches(source.path or "")
    decoder = Decoder(source)
    batch = decoder.new_batch()
    for path, _ in matches:
        try:
            with path.open("rb") as file:
                head = file.read(MEGABYTE // len(matches) + 4096)
        except OSError as error:
            return False, f"{path}: {error.strerror}"
        decoder.add_chained(batch, Framer().split(head, final=False), str(path), "")
    said = words.counted(len(matches), "file")
    said += f"; {len(batch.events):,} of the first {batch.records:,} records are events"
    if batch.rejects:
        said += f"; {batch.rejects[0].position}: {batch.rejects[0].reason}"
    return bool(batch.events) or not batch.rejects, said
