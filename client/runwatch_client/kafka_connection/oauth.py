"""Tokens for SASL/OAUTHBEARER, from a file or by OAuth's client credentials grant.

The options have the names that Kafka's Java client and librdkafka give them.
"""

import base64
import json
import ssl
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode, urlsplit
from urllib.request import Request, url2pathname, urlopen

from kafka.net.sasl.oauth import AbstractTokenProvider

ENDPOINT = "sasl_oauthbearer_token_endpoint_url"
CLIENT_ID = "sasl_oauthbearer_client_id"
CLIENT_SECRET = "sasl_oauthbearer_client_secret"
SCOPE = "sasl_oauthbearer_scope"
EXTENSIONS = "sasl_oauthbearer_extensions"
OPTIONS = (ENDPOINT, CLIENT_ID, CLIENT_SECRET, SCOPE, EXTENSIONS)

# The request holds up kafka-python's network thread, and must end before a bootstrap does.
TIMEOUT_S = 3


class TokenError(Exception):
    """The message holds neither the token nor the secret."""


def problems_of(options: Mapping[str, Any]) -> Iterator[str]:
    if options.get("sasl_oauth_token_provider"):  # a program may give its own
        return
    url = str(options.get(ENDPOINT))
    if not url.startswith(("https://", "http://", "file:")):
        yield f"{ENDPOINT}: OAUTHBEARER needs an https:// URL here, or file:// and a token's path"
    elif not url.startswith("file:"):
        for key in (CLIENT_ID, CLIENT_SECRET):
            if not isinstance(options.get(key), str):
                yield f"{key}: the token endpoint needs this, as a string"
    if not isinstance(options.get(EXTENSIONS, {}), Mapping):
        yield f"{EXTENSIONS}: give a table of names and values"


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        self._token, self._renew_at = "", 0.0

    def token(self) -> str:
        """Called for each new connection, and whenever the broker wants one authenticated again."""
        url = urlsplit(self._options[ENDPOINT])
        try:
            if url.scheme == "file":
                return Path(url2pathname(url.path)).read_text().strip()
            if time.time() >= self._renew_at:
                self._renew()
        except HTTPError as error:
            raise TokenError(f"the OAuth token endpoint answered HTTP {error.code}") from None
        except OSError as error:
            raise TokenError(f"no OAuth token: {getattr(error, 'reason', error)}") from None
        except (ValueError, LookupError, TypeError):
            raise TokenError("no OAuth token: the answer holds no access_token") from None
        return self._token

    def extensions(self) -> Mapping[str, Any]:
        return dict(self._options.get(EXTENSIONS, {}))

    def _renew(self) -> None:
        options = self._options
        scope = {"scope": options[SCOPE]} if options.get(SCOPE) else {}
        form = urlencode({"grant_type": "client_credentials", **scope})
        request = Request(options[ENDPOINT], form.encode(), {"Accept": "application/json"})
        pair = f"{quote_plus(options[CLIENT_ID])}:{quote_plus(options[CLIENT_SECRET])}"
        basic = base64.b64encode(pair.encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {basic}")
        context = ssl.create_default_context()
        if options.get("ssl_cafile"):
            context.load_verify_locations(options["ssl_cafile"])
        with urlopen(request, timeout=TIMEOUT_S, context=context) as response:
            answer = json.load(response)
        self._token = answer["access_token"]
        self._renew_at = time.time() + float(answer.get("expires_in", 0)) / 2
