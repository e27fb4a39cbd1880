"""Apply the retention policy, warn before the disk is full, and do what operators ask for."""

import logging
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from runwatch import words
from runwatch.alerts.engine import Fault
from runwatch.archive import atomic, backup, disk, layout, retention
from runwatch.archive.archiver import Archiver
from runwatch.archive.errors import explained
from runwatch.monitor.monitor import Monitor
from runwatch.policy.retention import RetentionSettings
from runwatch.scheduler import Worker

log = logging.getLogger(__name__)

TICK_S = 5.0
SAMPLE_EVERY = timedelta(seconds=30)
RETAIN_EVERY = timedelta(minutes=10)
REMEMBERED_JOBS = 100
# A backup that nobody has fetched by then is thrown away.
BACKUP_WAITS = timedelta(hours=1)


class Maintenance:
    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.forecast = disk.Forecast(monitor.database.path.absolute().parent)
        self.jobs: dict[str, Future[Any]] = {}
        self._stopping = threading.Event()
        self._watcher = Worker(
            "maintenance", self._take_turn, "the disk is not watched, and no run is archived",
            stopping=self._stopping,
        )  # fmt: skip
        # One job at a time, and off the thread that watches the disk.
        self._worker = ThreadPoolExecutor(1, "archiver")
        self._retaining: Future[None] | None = None
        self._sampled = self._retained = datetime.min.replace(tzinfo=UTC)
        self._followed: RetentionSettings | None = None
        self._retention_fault: Fault | None = None
        monitor.other_faults.append(self.faults)

    @property
    def folder(self) -> Path:
        """Only the policy file says where a server writes."""
        monitor = self.monitor
        configured = monitor.policy.retention.folder
        return layout.folder_of(monitor.database.path, configured, monitor.policy_file.path)

    @property
    def archiver(self) -> Archiver:
        return Archiver(self.monitor, self.folder, self._stopping)

    def start(self) -> None:
        self._watcher.start()

    def stop(self) -> None:
        self._watcher.stop()
        self._worker.shutdown()

    def faults(self, _now: datetime) -> dict[str, Fault]:
        found = {"disk filling": self.forecast.fault, "retention": self._retention_fault}
        return {key: fault for key, fault in found.items() if fault}

    def begin(self, work: Callable[[str], object]) -> str:
        """Returns the job's name, which `work` is given too."""
        job = secrets.token_hex(8)
        done = [name for name, each in list(self.jobs.items()) if each.done()]
        for name in done[:-REMEMBERED_JOBS]:
            self.jobs.pop(name, None)
        self.jobs[job] = self._worker.submit(work, job)
        return job

    def back_up(self, job: str) -> backup.Backup:
        with explained(f"cannot make {self.folder}"):
            atomic.make_folder(self.folder, 0o700)
        return backup.back_up(self.monitor.database, self.backup_path(job), self.archiver.go_on)

    def backup_path(self, job: str) -> Path:
        return self.folder / f".backup-{job}"

    def retain(self, now: datetime) -> None:
        database, settings = self.monitor.database, self.monitor.policy.retention
        try:
            self._drop_unfetched_backups(now)
            self.archiver.resume(now)
            self.archiver.note_old_keys()
            self._retention_fault = retention.retain(database, self.archiver, settings, now)
            retention.tidy(database, now)
        except Exception as error:  # whatever went wrong, the disk is still filling
            if not self._stopping.is_set():
                cause = words.first_line(error)
                log.error("retention failed, and will be tried again: %s", words.visible(cause))
                self._retention_fault = ("finished runs cannot be archived", cause)

    def turn(self, now: datetime) -> None:
        settings = self.monitor.policy.retention
        is_new = settings is not self._followed
        if is_new or abs(now - self._sampled) >= SAMPLE_EVERY:
            self._sampled = now
            self.forecast.add(now, disk.space_of(self.monitor.database), settings)
        is_idle = self._retaining is None or self._retaining.done()
        if is_idle and (is_new or abs(now - self._retained) >= RETAIN_EVERY):
            self._retained, self._followed = now, settings
            self._retaining = self._worker.submit(self.retain, now)

    def _drop_unfetched_backups(self, now: datetime) -> None:
        for path in self.folder.glob(".*backup-*"):
            with suppress(FileNotFoundError):
                if now.timestamp() - path.stat().st_mtime > BACKUP_WAITS.total_seconds():
                    path.unlink()

    def _take_turn(self) -> float:
        self.turn(datetime.now(UTC))
        return TICK_S
