"""The [monitor] table: a language model that reviews each agent's steps."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from runwatch.policy.tables import Duration, Table, Text

Score = Annotated[int, Meta(ge=1, le=100)]
Price = Annotated[float, Meta(ge=0)]

DEFAULT_TIMEOUT_S = 120


class ReviewSettings(Table, frozen=True, kw_only=True):
    url: Text
    model: Text
    api_key: Text | None = None
    api: Literal["openai", "anthropic"] | None = None
    prompt: Text | None = None
    concurrency: Annotated[int, Meta(ge=1, le=64)] = 4
    tokens_per_hour: Annotated[int, Meta(ge=1)] = 2_000_000
    timeout: Duration | None = None
    warning_score: Score = 60
    critical_score: Score | None = None
    # For a million tokens.
    input_price: Price | None = None
    output_price: Price | None = None

    @property
    def is_anthropic(self) -> bool:
        parts = urlsplit(self.url)
        looks_like = parts.hostname == "api.anthropic.com" or parts.path.endswith("/messages")
        return self.api == "anthropic" if self.api else looks_like

    @property
    def timeout_s(self) -> float:
        return self.timeout.seconds if self.timeout else DEFAULT_TIMEOUT_S

    def severity_of(self, score: int) -> str | None:
        if self.critical_score and score >= self.critical_score:
            return "critical"
        return "warning" if score >= self.warning_score else None

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        if self.input_price is None or self.output_price is None:
            return None
        return (input_tokens * self.input_price + output_tokens * self.output_price) / 1e6


def review_problems(settings: ReviewSettings | None) -> Iterator[str]:
    """Each problem starts with the key that it is about."""
    if settings is None:
        return
    if not re.fullmatch(r"https?://(\[[\da-f:]+\]|[\w.-]+)(:\d{1,5})?(/\S*)?", settings.url, re.I):
        yield "url: give an http:// or https:// URL, with no user name or password in it"
    if settings.api_key and not re.fullmatch(r"[!-~]+", settings.api_key):
        yield "api_key: it must not hold spaces, line breaks or non-ASCII characters"
    if (settings.input_price is None) != (settings.output_price is None):
        yield "input_price: give both input_price and output_price, or neither"
