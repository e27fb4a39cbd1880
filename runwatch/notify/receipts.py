"""Remember which of a URL's recipients have a notification, so that a retry skips them."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from runwatch.notify.outbox import Pending


@dataclass(eq=False)
class Receipt:
    """What Apprise's plugins note as they send one notification."""

    delivered: set[Any] = field(default_factory=set)
    memo: dict[Any, Any] = field(default_factory=dict)

    @contextmanager
    def recording(self) -> Iterator[None]:
        # Apprise sets these only for its own retries, which sleep and give up within one call.
        from apprise.plugins import base

        plugins: Any = base
        tracker = plugins._delivery_tracker.set(self.delivered)
        memo = plugins._delivery_memo.set(self.memo)
        try:
            yield
        finally:
            plugins._delivery_tracker.reset(tracker)
            plugins._delivery_memo.reset(memo)


class Receipts:
    """For the outbox, whose rows may be grouped differently on each try."""

    def __init__(self) -> None:
        # By target and alert: the waiting row's id, and the receipt of its latest try.
        self._tries: dict[str, dict[int, tuple[int, Receipt]]] = {}

    def for_try(self, target: str, rows: Sequence[Pending]) -> Receipt:
        """It skips only the recipients who have had every one of the rows."""
        tries, had = self._tries.setdefault(target, {}), []
        for row in rows:
            tried, earlier = tries.get(row.alert, (row.id, Receipt()))
            had.append(earlier.delivered if tried == row.id else set())
        receipt = Receipt(had[0].intersection(*had[1:]))
        tries.update({row.alert: (row.id, receipt) for row in rows})
        return receipt

    def forget(self, target: str, alerts: Collection[int]) -> None:
        for alert in alerts:
            self._tries.get(target, {}).pop(alert, None)

    def keep_only(self, targets: Collection[str]) -> None:
        self._tries = {id_: tries for id_, tries in self._tries.items() if id_ in targets}
