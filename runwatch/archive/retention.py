"""Apply the [retention] table, and keep the store's own records from growing for ever."""

import logging
from contextlib import closing
from datetime import datetime, timedelta

from runwatch import queries, words
from runwatch.alerts.engine import Fault
from runwatch.archive import disk, selection
from runwatch.archive.archiver import Archiver
from runwatch.archive.selection import StoredRun, Target
from runwatch.policy.retention import RetentionSettings
from runwatch.policy.tables import Duration
from runwatch.store.database import Database

log = logging.getLogger(__name__)

# Someone who has brought a run back, or is still sending it, is about to read it.
AFTER_RESTORING = timedelta(days=7)
AFTER_ARRIVAL = timedelta(minutes=10)
DAY = timedelta(days=1)
RECENT_COMMITS = 50_000


def retain(
    database: Database, archiver: Archiver, settings: RetentionSettings, now: datetime
) -> Fault | None:
    """Returns a fault if the database is too large, and nothing more may leave it."""
    age = _as_timedelta(settings.older_than)
    limit = settings.max_bytes
    if limit is not None and disk.space_of(database).used > limit:
        archiver.free_space()
    used = disk.space_of(database).used
    excess = 0 if limit is None else max(0, used - limit)
    if not (age or excess):
        return None
    with database.reading() as session:
        held, stored = selection.stored_runs(session), session.value("archive/event_count")
        back = session.records("archive/parts", states=["restored"])
    silent_for = _as_timedelta(settings.silent_for)
    eligible = [each for each in held if _is_eligible(each, now, silent_for)]
    targets = _due(eligible, now, age, excess * stored / max(used, 1))
    if not any(p["run"] is None and now - p["restored"] < AFTER_RESTORING for p in back):
        # By whole days, or each pass would leave its own few files.
        before = now - min(age or DAY, DAY) if excess else now - (age or DAY)
        targets.append(Target(None, before.replace(hour=0, minute=0, second=0, microsecond=0)))
    moved = [outcome for outcome in archiver.move(targets, now) if outcome.done == "archived"]
    for outcome in moved:
        name = words.visible(outcome.run or "what belongs to no run")
        log.info("retention archived %s: %s", name, words.counted(outcome.events, "event"))
    if moved:
        archiver.free_space()
    used, gone = disk.space_of(database).used, {target.run for target in targets}
    if limit is None or used <= limit or any(each.run not in gone for each in eligible):
        return None
    return (
        "the database is over its max_size, and no run can be archived",
        f"It holds {words.size(used)}, and the limit is {settings.max_size}. A run stays while it "
        "is going, for ten minutes after its last event arrives, and for a week after it is "
        "restored. For runs that report no end, set silent_for in the retention table.",
    )


def compact(database: Database, now: datetime) -> None:
    """Merge the records of old commits, and drop DNS answers that can name no stored traffic."""
    with closing(database.session()) as session:
        if seq := session.value("archive/old_changes", kept=RECENT_COMMITS):
            with session.transaction():
                merged = session.ask(queries.sql("archive/drop_changes"), seq=seq)
                session.run("archive/merge_changes", merged=merged)
        if session.value("archive/any_absent"):
            session.run("archive/drop_answers", before=now - DAY)


def _as_timedelta(duration: Duration | None) -> timedelta | None:
    return None if duration is None else timedelta(seconds=duration.seconds)


def _is_eligible(held: StoredRun, now: datetime, silent_for: timedelta | None) -> bool:
    return (
        held.events > 0
        and held.is_finished(now, silent_for)
        and now - held.last_received >= AFTER_ARRIVAL
        and (held.restored is None or now - held.restored >= AFTER_RESTORING)
    )


def _due(
    eligible: list[StoredRun], now: datetime, age: timedelta | None, excess: float
) -> list[Target]:
    """Oldest first: all that are old enough, and as many more as hold `excess` events."""
    targets = []
    for held in eligible:
        if excess > 0 or (age and now - held.last_seen >= age):
            targets.append(Target(held.run))
            excess -= held.events
    return targets
