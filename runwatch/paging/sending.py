"""Hand one page to Apprise, which takes a second to import and so is imported only for a target."""

import logging
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from runwatch.paging.pages import Page
from runwatch.paging.targets import Target, listed
from runwatch.policy.model import Notify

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
        if _service(target) is None:
            web = target.url.lower().startswith(("http:", "https:"))
            hint = (
                "for a webhook write json:// or jsons:// in place of http:// or https://"
                if web
                else "check its scheme, and that no token or recipient is missing"
            )
            yield f"{target.key}: Apprise cannot use this URL; {hint}"


def takes_attachments(target: Target) -> bool:
    return bool(getattr(_service(target), "attachment_support", False))


def send(target: Target, page: Page, attachment: Path | None = None) -> str | None:
    """Why it failed, if it did, in words that hold nothing of the URL."""
    from apprise import AppriseAttachment, NotifyFormat, NotifyType, OverflowMode

    service = _service(target)
    if service is None:
        return "Apprise cannot use the URL"
    kind = {"critical": NotifyType.FAILURE, "warning": NotifyType.WARNING}
    # Left alone, Apprise passes on an over-long page, which PagerDuty and others then refuse.
    splits = service.overflow_mode == OverflowMode.SPLIT
    with _complaints.heard() as said:
        # Not Apprise.notify, whose shared threads a hanging target could use up.
        delivered = service.notify(
            title=page.title,
            body=page.body,
            notify_type=kind.get(page.severity, NotifyType.INFO),
            body_format=NotifyFormat.TEXT,
            overflow=OverflowMode.SPLIT if splits else OverflowMode.TRUNCATE,
            attach=AppriseAttachment(str(attachment)) if attachment else None,
        )
    return None if delivered else _cause(" ".join(said))


def _service(target: Target) -> Any:
    from apprise import Apprise, AppriseAsset

    asset = AppriseAsset(
        app_id="runwatch",
        app_desc="runwatch",
        app_url="",
        image_url_mask="",
        image_url_logo="",
        # A redirect turns a POST into a GET, and a sign-in page's 200 would pass for delivery.
        http_redirects=False,
    )
    try:
        return Apprise.instantiate(target.url, asset=asset)
    except Exception:  # a plugin's parser may raise anything, quoting the URL
        return None


def _cause(said: str) -> str:
    if status := _STATUS.search(said):
        return f"it answered HTTP {status[1]}"
    if "submitting email" in said:
        return "the mail server did not answer, or refused TLS or the sign-in"
    if "connection error" in said.lower():
        return "no connection, or no answer in time"
    return "it did not accept the page"
