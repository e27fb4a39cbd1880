"""Keep secrets off the terminal."""

from contextlib import suppress
from pathlib import Path

from runwatch import queries
from runwatch.api import access
from runwatch.cli.remote import Remote, rows_from
from runwatch.notify.redaction import Redactor
from runwatch.policy.file import PolicyFile
from runwatch.policy.loader import PolicyError
from runwatch.policy.model import Policy
from runwatch.store.database import Database


def redactor_under(policy: Policy | None) -> Redactor:
    return Redactor(policy.secrets() if policy else ())


def redactor_of(place: Database | Remote, config: Path | None) -> Redactor:
    """The policy file may be broken or elsewhere, so the database names the canaries it holds."""
    secrets = [token for (token,) in rows_from(place, queries.sql("store/seen_canaries"))]
    if isinstance(place, Database):
        secrets += access.known_tokens(place.path).values()
    with suppress(PolicyError):
        secrets += (PolicyFile(config).policy or Policy()).secrets()
    return Redactor(secrets)
