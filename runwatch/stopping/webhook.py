"""Tell the policy's webhook of a stop."""

from collections.abc import Mapping
from urllib.parse import urlsplit

import requests

from runwatch.events.hosts import is_loopback

TIMEOUT_S = 10


def post(url: str, body: Mapping[str, object]) -> str | None:
    """Why it failed, if it did, in words that hold nothing of the URL."""
    try:
        with requests.Session() as session:
            session.trust_env = not is_loopback(urlsplit(url).hostname or "")
            with session.post(
                url, json=body, timeout=TIMEOUT_S, allow_redirects=False, stream=True
            ) as answer:
                status = answer.status_code
    except requests.RequestException:
        return "no connection, or no answer in time"
    return None if 200 <= status < 300 else f"it answered HTTP {status}"
