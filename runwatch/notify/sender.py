"""Hand one page to Apprise, which takes a second to import and so is imported only for a target."""

import logging
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from runwatch.notify.receipts import Receipt
from runwatch.notify.services import service_for
from runwatch.notify.targets import Target, listed
from runwatch.notify.templates import Notification
from runwatch.policy.model import Notify

PARTLY = "only some recipients have it"

_STATUS = re.compile(r"error=([1-5]\d\d)\b")


class _Complaints(logging.Handler):
    """Apprise's messages can quote a URL's secrets, so they are kept from every other handler."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._thread = threading.local()
        logger = logging.getLogger("apprise")
        logger.addHandler(self)
        logger.setLevel(logging.WARNING)
        logger.propagate = False

    def emit(self, record: logging.LogRecord) -> None:
        getattr(self._thread, "said", []).append(record.getMessage())

    @contextmanager
    def heard(self) -> Iterator[list[str]]:
        self._thread.said = said = list[str]()
        try:
            yield said
        finally:
            del self._thread.said


_complaints = _Complaints()


def url_problems(notify: Notify) -> Iterator[str]:
    return target_problems(listed(notify))


def target_problems(targets: Iterable[Target]) -> Iterator[str]:
    for target in targets:
        if service_for(target.url) is None:
            web = target.url.lower().startswith(("http:", "https:"))
            hint = (
                "for a webhook write json:// or jsons:// in place of http:// or https://"
                if web
                else "check its scheme, and that no token or recipient is missing"
            )
            yield f"{target.key}: Apprise cannot use this URL; {hint}"


def send(
    target: Target,
    page: Notification,
    receipt: Receipt | None = None,
    attachment: Path | None = None,
) -> str | None:
    """Why it failed, if it did, in words that hold nothing of the URL."""
    from apprise import AppriseAttachment, NotifyFormat, NotifyType, OverflowMode

    service = service_for(target.url, urgent=page.severity == "critical" and page.may_wake)
    receipt = receipt or Receipt()
    if service is None:
        return "Apprise cannot use the URL"
    kind = {"critical": NotifyType.FAILURE, "warning": NotifyType.WARNING}
    # Left alone, Apprise passes on an over-long page, which PagerDuty and others then refuse.
    splits = service.overflow_mode == OverflowMode.SPLIT
    with _complaints.heard() as said, receipt.recording():
        # Not Apprise.notify, whose shared threads a hanging target could use up.
        delivered = service.notify(
            title=page.title,
            body=page.body,
            notify_type=kind.get(page.severity, NotifyType.INFO),
            body_format=NotifyFormat.TEXT,
            overflow=OverflowMode.SPLIT if splits else OverflowMode.TRUNCATE,
            attach=AppriseAttachment(str(attachment)) if attachment else None,
        )
    if delivered:
        return None
    cause = _cause(" ".join(said))
    return f"{PARTLY}; for the rest, {cause}" if receipt.delivered else cause


def _cause(said: str) -> str:
    if status := _STATUS.search(said):
        return f"it answered HTTP {status[1]}"
    if "submitting email" in said:
        return "the mail server did not answer, or refused TLS or the sign-in"
    if "connection error" in said.lower():
        return "no connection, or no answer in time"
    return "it did not accept the page"
