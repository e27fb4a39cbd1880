"""What a source that is limited by `types` may send."""

from collections.abc import Collection


def why_not_sent(kind: str, types: Collection[str], *, is_receipt: bool = False) -> str | None:
    if types and kind not in types:
        return f"this source may not send {kind} events: its types are {', '.join(types)}"
    return why_no_receipts(types) if is_receipt else None


def why_no_receipts(types: Collection[str]) -> str | None:
    """A stop's receipt says that an agent has ended, so the source must be allowed agent events."""
    if not types or "agent" in types:
        return None
    return f"this source may not answer for a stop: its types are {', '.join(types)}, without agent"
