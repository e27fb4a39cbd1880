"""Read the policy file. Every error names its key."""

import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from runwatch.policy import model
from runwatch.policy.error_messages import character_hint, explained
from runwatch.policy.model import Policy
from runwatch.policy.problems import problems_in
from runwatch.text import EncodingError, decode_text

_VARIABLE = re.compile(r"\$\{(\w+)\}")


class PolicyError(Exception):
    pass


def read_policy_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise PolicyError(f"{path}: {error.strerror}") from None


def parse_policy(content: bytes, path: Path) -> Policy:
    try:
        text = decode_text(content)
        tables = tomllib.loads(text)
        _join_dotted_keys(tables)
        policy = _resolved(model.from_mapping(_expanded(tables, "")), path.parent)
        if problems := list(problems_in(policy)):
            raise PolicyError("; ".join(problems))
    except tomllib.TOMLDecodeError as error:
        hint = character_hint(text, str(error))
        raise PolicyError(f"{path}: not valid TOML: {error}{hint}") from None
    except msgspec.ValidationError as error:
        raise PolicyError(f"{path}: {explained(str(error))}") from None
    except (PolicyError, EncodingError) as error:
        raise PolicyError(f"{path}: {error}") from None
    return policy


def _join_dotted_keys(tables: dict[str, Any]) -> None:
    """Without quotes, TOML reads `event.kind = …` as a table within a table."""

    def joined(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in table.items():
            if isinstance(value, dict):
                yield from joined(value, f"{prefix}{key}.")
            else:
                yield prefix + key, value

    sources = tables.get("source")
    for source in sources if isinstance(sources, list) else ():
        for key in ("only", "fields"):
            if isinstance(source, dict) and isinstance(source.get(key), dict):
                source[key] = dict(joined(source[key], ""))


def _expanded(value: Any, key: str) -> Any:
    if isinstance(value, dict):
        return {name: _expanded(item, f"{key}.{name}".lstrip(".")) for name, item in value.items()}
    if isinstance(value, list):
        return [_expanded(item, f"{key}[{index}]") for index, item in enumerate(value)]
    if isinstance(value, str):
        return _VARIABLE.sub(lambda found: _variable(found[1], key), value)
    return value


def _variable(name: str, key: str) -> str:
    if name not in os.environ:
        raise PolicyError(f"{key}: the environment variable {name} is not set")
    return os.environ[name]


def _resolved(policy: Policy, folder: Path) -> Policy:
    canaries = tuple(
        replace(canary, token=_variable(canary.token_env, f"canary[{index}].token_env"))
        if canary.token_env
        else canary
        for index, canary in enumerate(policy.canaries)
    )
    sources = tuple(
        replace(source, path=str(folder.absolute() / Path(source.path).expanduser()))
        if source.path
        else source
        for source in policy.sources
    )
    own = policy.rules.folder and str(folder.absolute() / Path(policy.rules.folder).expanduser())
    rules = replace(policy.rules, folder=own)
    return replace(policy, canaries=canaries, sources=sources, rules=rules)
