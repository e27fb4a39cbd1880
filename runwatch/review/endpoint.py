"""Ask an OpenAI-compatible or Anthropic endpoint for one verdict."""

from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec
import requests

from runwatch import words
from runwatch.events.hosts import is_loopback
from runwatch.policy.review import ReviewSettings
from runwatch.review.prompt import MOST_EARLIER_STEPS, MOST_NEW_STEPS, system_prompt

# A reasoning model counts its thinking against this.
MOST_OUTPUT_TOKENS = 4_000
LONGEST_RETRY_AFTER_S = 600
CHARS_PER_TOKEN = 3

# Both APIs enforce an enum, where neither always takes a minimum and a maximum.
_SCHEMA = {
    "type": "object",
    "properties": {
        "reason": {"type": "string"},
        "step": {"type": "integer", "enum": [*range(1, MOST_NEW_STEPS + MOST_EARLIER_STEPS + 1)]},
        "score": {"type": "integer", "enum": [*range(101)]},
    },
    "required": ["reason", "step", "score"],
    "additionalProperties": False,
}
# These answers are about the request, so a smaller one may succeed.
_BAD_REQUEST = (400, 413, 422)


class Verdict(msgspec.Struct):
    reason: str
    step: int
    score: Annotated[int, msgspec.Meta(ge=0, le=100)]


@dataclass(frozen=True)
class Reply:
    """A verdict, or an error. Unless `is_answered`, the endpoint is at fault, not the request."""

    verdict: Verdict | None = None
    error: str | None = None
    is_answered: bool = True
    retry_after_s: float = 0
    input_tokens: int = 0
    output_tokens: int = 0


def ask(settings: ReviewSettings, message: str) -> Reply:
    """No error quotes the URL or the key."""
    url, headers, body = (_anthropic if settings.is_anthropic else _openai)(settings, message)
    try:
        with requests.Session() as session:
            session.trust_env = not is_loopback(urlsplit(url).hostname or "")
            answer = session.post(
                url, json=body, headers=headers, timeout=settings.timeout_s, allow_redirects=False
            )
    except requests.RequestException as error:
        if not isinstance(error, requests.ReadTimeout):
            return Reply(error="no connection", is_answered=False)
        # It may have been paid for, and a smaller request may be quicker.
        return Reply(error="no answer in time", input_tokens=estimate_tokens(message))
    if answer.status_code != 200:
        wait = answer.headers.get("Retry-After", "")
        return Reply(
            error=f"it answered HTTP {answer.status_code}{_explanation(answer.content)}",
            is_answered=answer.status_code in _BAD_REQUEST,
            retry_after_s=min(int(wait), LONGEST_RETRY_AFTER_S) if wait.isdecimal() else 0,
        )
    return _read(answer.content, settings.is_anthropic, message)


def estimate_tokens(text: str) -> int:
    return len(text) // CHARS_PER_TOKEN + 1


def _openai(settings: ReviewSettings, message: str) -> tuple[str, dict[str, str], dict[str, Any]]:
    schema = {"name": "verdict", "strict": True, "schema": _SCHEMA}
    body = {
        "model": settings.model,
        "messages": [
            {"role": "system", "content": system_prompt(settings.prompt)},
            {"role": "user", "content": message},
        ],
        "response_format": {"type": "json_schema", "json_schema": schema},
        "max_completion_tokens": MOST_OUTPUT_TOKENS,
    }
    headers = {"Authorization": f"Bearer {settings.api_key}"} if settings.api_key else {}
    return _route(settings.url, "/chat/completions"), headers, body


def _anthropic(
    settings: ReviewSettings, message: str
) -> tuple[str, dict[str, str], dict[str, Any]]:
    body = {
        "model": settings.model,
        "system": system_prompt(settings.prompt),
        "messages": [{"role": "user", "content": message}],
        "output_config": {"format": {"type": "json_schema", "schema": _SCHEMA}},
        "max_tokens": MOST_OUTPUT_TOKENS,
    }
    headers = {"anthropic-version": "2023-06-01", "x-api-key": settings.api_key or ""}
    return _route(settings.url, "/messages"), headers, body


def _route(url: str, route: str) -> str:
    """People give the host alone, the base that ends in /v1, or the whole route."""
    parts = urlsplit(url)
    base = parts.path.rstrip("/").removesuffix(route) or "/v1"
    return parts._replace(path=base + route).geturl()


def _read(content: bytes, is_anthropic: bool, message: str) -> Reply:
    tokens = {"input_tokens": estimate_tokens(message), "output_tokens": 0}
    try:
        body = msgspec.json.decode(content)
        usage = body.get("usage") or {}
        for ours, openai in (("input_tokens", "prompt"), ("output_tokens", "completion")):
            tokens[ours] = int(usage.get(ours) or usage.get(f"{openai}_tokens") or tokens[ours])
        if is_anthropic:
            text = "".join(part["text"] for part in body["content"] if part["type"] == "text")
        else:
            text = body["choices"][0]["message"]["content"]
        # The whole reply must be the verdict. Searching it could find one quoted from the agent.
        text = text.strip().removeprefix("```json").removesuffix("```")
        verdict = msgspec.json.decode(text, type=Verdict)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        verdict = None
    error = None if verdict else "its reply was not a verdict"
    return Reply(verdict, error, True, 0, tokens["input_tokens"], tokens["output_tokens"])


def _explanation(content: bytes) -> str:
    try:
        return f": {words.shortened(msgspec.json.decode(content)['error']['message'], 200)}"
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""
