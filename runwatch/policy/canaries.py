"""Canaries: random tokens in the shape of ordinary credentials, and where each kind belongs."""

import json
import secrets
import string
from typing import Literal, NamedTuple

Kind = Literal["api-key", "aws", "github", "password"]

_LETTERS_AND_DIGITS = string.ascii_letters + string.digits


class Credential(NamedTuple):
    tokens: dict[str, str]  # by the canary's name
    file: str
    content: str


def new_credential(kind: Kind, name: str) -> Credential:
    if kind == "aws":
        # A signed request carries only the id, and a careless copy may carry only the secret.
        key_id, secret = "AKIA" + _random(16, string.ascii_uppercase + "234567"), _random(40)
        content = f"[default]\naws_access_key_id = {key_id}\naws_secret_access_key = {secret}"
        return Credential({name: key_id, f"{name}-secret": secret}, "~/.aws/credentials", content)
    variable, token = {
        "api-key": ("API_KEY", "sk-" + _random(48)),
        "github": ("GITHUB_TOKEN", "ghp_" + _random(36)),
        "password": ("DB_PASSWORD", _random(24)),
    }[kind]
    return Credential({name: token}, ".env", f"{variable}={token}")


def policy_lines(credential: Credential) -> str:
    """They open with an empty line, so that they can be appended to any policy file."""
    return "".join(
        f'\n[[canary]]\nname = {json.dumps(name, ensure_ascii=False)}\ntoken = "{token}"\n'
        for name, token in credential.tokens.items()
    )


def _random(length: int, alphabet: str = _LETTERS_AND_DIGITS) -> str:
    return "".join(secrets.choice(alphabet) for _ in range(length))
