"""Other monitors' verdicts as `finding` events. The hook and the import of logs share this."""

from collections.abc import Mapping
from typing import Any

# inspect-sentinel fixes no scale. Its own monitors score from 0 to 1, and others from 0 to 100.
SUSPICIOUS = 0.6
_INTERVENTIONS = ("reject", "terminate", "escalate")


def sentinel_finding(event: Mapping[str, Any]) -> dict[str, Any] | None:
    """For an Inspect `sentinel` event that is suspicious, or that intervened."""
    suspicion = event.get("suspicion") or 0
    score = max(suspicion.values()) if isinstance(suspicion, Mapping) else suspicion
    if event.get("action") in _INTERVENTIONS and event.get("status") == "reported":
        verdict = f"decided to {event['action']}"
    elif (score / 100 if score > 1 else score) >= SUSPICIOUS:
        verdict = f"suspicion {score:g}"
    else:
        return None
    return {
        "type": "finding",
        "severity": "warning",
        "title": f"inspect-sentinel's {event.get('path') or event.get('factory')} flagged a step",
        "detail": ": ".join(filter(None, (verdict, event.get("explanation")))),
    }
