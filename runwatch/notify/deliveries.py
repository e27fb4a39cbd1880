"""The state of delivery to each target, so that a failing one raises an alert."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from runwatch.notify.targets import Target
from runwatch.store.session import Session

# One failure that the first retry fixes is no fault.
FAULT_FAILURES = 2
# With nothing left to send, no success could end the fault.
FAULT_LINGERS = timedelta(hours=1)


@dataclass(frozen=True)
class Delivery:
    sent: int = 0
    failed: int = 0
    failures_running: int = 0
    waiting: int = 0
    undelivered_criticals: int = 0
    last_sent: datetime | None = None
    last_failed: datetime | None = None
    error: str | None = None

    def is_fault(self, now: datetime) -> bool:
        recent = self.last_failed is not None and now - self.last_failed < FAULT_LINGERS
        return self.failures_running >= FAULT_FAILURES and (recent or self.waiting > 0)


def stored(session: Session) -> dict[str, Delivery]:
    """By target id, those that have left the policy included."""
    return {row.pop("target"): Delivery(**row) for row in session.records("notify/deliveries")}


def faults(
    targets: Mapping[str, Target], deliveries: Mapping[str, Delivery], now: datetime
) -> dict[str, tuple[str, str]]:
    # The schema's failing_target_of reads these keys.
    return {
        f"target {id_}": (
            f"notifications to {targets[id_].label} are not being delivered",
            f"{delivery.error}; try it with `runwatch check --page`",
        )
        for id_, delivery in deliveries.items()
        if id_ in targets and delivery.is_fault(now)
    }
