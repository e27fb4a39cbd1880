"""Who a request is from, where a sign-on proxy says so."""

import hmac

from starlette.requests import HTTPConnection

from runwatch.consumers.http import RefusedError
from runwatch.policy.access import SECRET_HEADER, AccessSettings

# Only the guard sets this key of a request's scope.
USER = "runwatch.user"
LONGEST_NAME = 80


def proxy_user(request: HTTPConnection, access: AccessSettings) -> str | None:
    """The secret is the proof. An address is none, since anything on a machine can use loopback."""
    secret = request.headers.get(SECRET_HEADER)
    if secret is None or not (access.user_header and access.proxy_secret):
        return None
    if not is_same(secret, access.proxy_secret):
        raise RefusedError(401, f"{SECRET_HEADER} is not the policy's access.proxy_secret")
    names = request.headers.getlist(access.user_header)
    if len(names) > 1:
        raise RefusedError(403, f"the proxy must replace {access.user_header}, not add to it")
    name = _as_written("".join(names)).strip()
    if len(name) > LONGEST_NAME or not name.isprintable():
        reason = f"{access.user_header} must be up to {LONGEST_NAME} printable characters"
        raise RefusedError(403, reason)
    return name or None


def is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _as_written(header: str) -> str:
    """Headers are read as Latin-1, and most proxies send a name in UTF-8."""
    try:
        return header.encode("latin-1").decode()
    except UnicodeError:
        return header
